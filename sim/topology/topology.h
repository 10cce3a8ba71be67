/* How a subnet is cabled: switches, adapters, links, and the hosts that the adapters make up. */
#ifndef IBWAY_SIM_TOPOLOGY_H
#define IBWAY_SIM_TOPOLOGY_H

#include <glib.h>
#include <ibway/text.h>

IBWAY_BEGIN_DECLS

#define TOPOLOGY_MAX_FILE_SIZE ((size_t)256 * 1024 * 1024)
#define TOPOLOGY_MAX_LMC 7

struct link_speed {
    const char *name; /* such as "HDR" */
    uint32_t lane_mbps;
};

/* Ignores case. For an unknown name, returns NULL and offers the known ones to `nearest`. */
const struct link_speed *link_speed_find(const char *name, struct ibway_nearest *nearest);
bool link_width_valid(uint64_t lanes);

/* One end of a cable. */
struct topology_port {
    struct topology_node *node;
    struct topology_port *peer;
    const struct link_speed *speed;
    uint64_t guid; /* these three are an adapter's; a switch has them once, in its node */
    uint16_t lid;
    uint8_t lmc;
    uint8_t number;
    uint8_t lanes;
    unsigned line; /* in the file, or 0 */
};

struct topology_node {
    uint32_t index; /* among the switches, or among the adapters */
    bool is_switch;
    bool is_router;     /* kept among the adapters, but not counted as one */
    uint8_t port_count; /* cabled or not */
    uint16_t lid;       /* a switch's */
    uint64_t guid;
    char *description;
    char *device;     /* the name that its host knows an adapter by; NULL if it is in no host */
    GPtrArray *ports; /* of struct topology_port: the cabled ones, by number */
    unsigned line;
};

struct topology_host {
    char *name;
    GPtrArray *ports; /* of struct topology_port, by device name and number; never empty */
};

struct topology {
    GPtrArray *switches; /* of struct topology_node, in the file's order */
    GPtrArray *adapters;
    struct topology_host *hosts; /* host number N is at N - 1 */
    uint32_t host_count;
    uint32_t adapter_count;
    uint32_t adapter_ports;   /* cabled */
    uint32_t reassigned_lids; /* those that were missing, repeated or invalid */
    uint8_t mtu_code;         /* of every link: no file records it, so it follows from speed */
    GHashTable *host_numbers; /* private */
};

struct fat_tree {
    uint32_t hosts;
    uint8_t ports;
    uint8_t lmc;
    const struct link_speed *speed;
};

/* Both return NULL after adding an error. */
struct topology *topology_fat_tree(const struct fat_tree *shape, unsigned line,
                                   struct ibway_problems *problems);
/* Reads the output of ibnetdiscover, with or without -p, or an ibsim net file. */
struct topology *topology_parse(const char *text, size_t size, struct ibway_problems *problems);
/* Reads a file. An error is whole lines of "FILE:LINE: cause". */
struct topology *topology_load(const char *path, GError **error);
void topology_free(struct topology *topology);

/* The host's number, from 1, or 0 if there is none. Ignores case. */
uint32_t topology_find_host(const struct topology *topology, const char *name);
/* NULL if that port has no cable. */
struct topology_port *topology_find_port(const struct topology_node *node, unsigned number);
/* The rate code of the cable at this port. */
uint8_t topology_link_rate(const struct topology_port *port);

IBWAY_END_DECLS

#endif
