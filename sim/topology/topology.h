/* How a fabric is cabled: switches, adapters, links, and the hosts that the adapters make up. */
#ifndef IBWAY_SIM_TOPOLOGY_H
#define IBWAY_SIM_TOPOLOGY_H

#include <glib.h>
#include <ibway/text.h>

IBWAY_BEGIN_DECLS

#define TOPOLOGY_MAX_FILE_SIZE ((size_t)256 * 1024 * 1024)
#define TOPOLOGY_MAX_LMC 7
#define TOPOLOGY_MAX_SUBNETS 16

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
    uint8_t subnet;
    bool is_switch;
    bool is_router;      /* kept among the adapters, but not counted as one */
    bool guid_generated; /* no file gave it, nor those of its ports */
    uint8_t port_count;  /* cabled or not */
    uint16_t lid;        /* a switch's */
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

/* Each has its own SM and LIDs. No cable leads from one to another. */
struct topology_subnet {
    char *name;      /* NULL unless a scenario gives one */
    uint64_t prefix; /* 0 for the default */
    /* The SM's port, which a policy calls SELF: the first switch, unless something says otherwise.
     */
    uint64_t sm_guid;
    const struct topology_node *sm_switch; /* where topology_place_sm() has put it, or NULL */
    uint32_t first_switch;                 /* its switches are together in the topology's list */
    uint32_t switch_count;
    uint8_t mtu_code; /* of every link: no file records it, so it follows from speed */
};

struct topology {
    GPtrArray *switches; /* of struct topology_node, in the file's order */
    GPtrArray *adapters;
    struct topology_host *hosts; /* host number N is at N - 1 */
    uint32_t host_count;
    uint32_t adapter_count;
    uint32_t adapter_ports;   /* cabled */
    uint32_t reassigned_lids; /* those that were missing, repeated or invalid */
    struct topology_subnet subnets[TOPOLOGY_MAX_SUBNETS];
    uint32_t subnet_count;
    GHashTable *host_numbers; /* private */
};

struct fat_tree {
    uint32_t hosts;
    uint8_t ports;
    uint8_t lmc;
    const struct link_speed *speed;
    uint8_t radix; /* a switch's ports: an even number, or 0 for 64 */
};

/* Both return NULL after adding an error. */
struct topology *topology_fat_tree(const struct fat_tree *shape, unsigned line,
                                   struct ibway_problems *problems);
/* Reads any format of docs/topologies.md, which it tells by the content. It may add warnings. */
struct topology *topology_parse(const char *text, size_t size, struct ibway_problems *problems);
/* Reads a file. An error is whole lines of "FILE:LINE: cause". Warnings go to stderr. */
struct topology *topology_load(const char *path, GError **error);
/*
 * Adds a topology of one subnet to another, and frees it. Hosts of one name become one host, and
 * generated GUIDs move out of the way. False after an error at `line`: both have a GUID.
 */
bool topology_add_subnet(struct topology *topology, struct topology *added, unsigned line,
                         struct ibway_problems *problems);
void topology_free(struct topology *topology);

/* The host's number, from 1, or 0 if there is none. Ignores case. */
uint32_t topology_find_host(const struct topology *topology, const char *name);
/* NULL unless that port is cabled. */
struct topology_port *topology_find_port(const struct topology_node *node, unsigned number);
/* By its description or GUID, or as leaf:HOST. NULL, with the cause, unless exactly one matches. */
const struct topology_node *topology_find_switch(const struct topology *topology, const char *name,
                                                 GError **error);
/* Puts a subnet's SM on that host's first port or in that switch, and gives it no standby. */
bool topology_place_sm(struct topology *topology, const char *name, GError **error);
/* The rate code of the cable at this port. */
uint8_t topology_link_rate(const struct topology_port *port);

IBWAY_END_DECLS

#endif
