/* What the readers of each topology format share with the checks that follow them. */
#ifndef IBWAY_SIM_TOPOLOGY_READER_H
#define IBWAY_SIM_TOPOLOGY_READER_H

#include "sim/topology/builder.h"

#define CUT_OFF "the file is cut off"

/* One line's word on where a port's cable leads. The far end must say the same. */
struct claim {
    struct topology_port *port;
    const char *far_id;
    uint8_t far_number;
    bool has_speed;
    bool has_suffix;   /* the speed is from ibsim's optional 4xQDR */
    uint64_t far_guid; /* 0 unless given */
};

enum format {
    FORMAT_NONE,
    FORMAT_RECORDS,
    FORMAT_PORT_LIST,
    FORMAT_LINK_INFO,
    FORMAT_SUBNET_LIST,
    FORMAT_SLURM,
    FORMAT_COUNT
};

struct topology_reader {
    struct topology *topology;
    struct ibway_problems *problems;
    unsigned line;
    GHashTable *nodes; /* by the id that links use */
    GStringChunk *ids;
    GArray *claims;
    struct topology_node *node; /* the last that a line spoke of */

    unsigned heading_line; /* of attributes that still await their node */
    uint64_t heading_guid;
    uint64_t made_guids[2]; /* for ibsim's adapters and switches */

    enum format format; /* FORMAT_NONE until a line has been read */
    GArray *entries;    /* what a format that is built at the end has read so far */
    GString *continued; /* the lines so far that ended in a backslash */
    bool ends_line;     /* the file ends with a line end */

    bool has_seen_sm;
    bool lists_ports;
    bool seen_first_port; /* of `node`, in a port list */
};

enum line_verdict {
    LINE_FOREIGN, /* not of this format */
    LINE_READ,
    LINE_BAD, /* an error has been added */
};

enum line_verdict topology_read_record(struct topology_reader *reader, char *line);
enum line_verdict topology_read_port_list(struct topology_reader *reader, char *line);
enum line_verdict topology_read_link_info(struct topology_reader *reader, char *line);
enum line_verdict topology_read_subnet_list(struct topology_reader *reader, char *line);
enum line_verdict topology_read_slurm(struct topology_reader *reader, char *line);
/* These end a file, and make nodes and claims of any `entries`. They return false after adding an
 * error.
 */
bool topology_build_link_info(struct topology_reader *reader);
bool topology_check_subnet_list(struct topology_reader *reader);
bool topology_build_slurm(struct topology_reader *reader);

enum line_verdict reader_fail(struct topology_reader *reader, const char *format, ...)
    IBWAY_PRINTF(2, 3);
/* The same, as false. */
#define REFUSE(reader, ...) (reader_fail(reader, __VA_ARGS__), false)
/* These return NULL after adding an error. The description is copied. */
struct topology_node *reader_add_node(struct topology_reader *reader, const char *id,
                                      bool is_switch, uint64_t guid, const char *description);
struct claim *reader_add_claim(struct topology_reader *reader, struct topology_node *node,
                               uint64_t number, const char *far_id, uint64_t far_number);
/* An unknown width or speed is an error; "???", as ibnetdiscover prints it, leaves the default. */
enum line_verdict reader_set_link(struct topology_reader *reader, struct claim *claim,
                                  uint64_t lanes, const char *speed);
/* The name of a lane's speed in Gb/s, such as "FDR" for "14.0625" or "14". Else `text` itself. */
const char *speed_name_of(const char *text);

#endif
