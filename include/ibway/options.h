/* The daemon's options, and the reader of ibacm_opts.cfg. */
#ifndef IBWAY_OPTIONS_H
#define IBWAY_OPTIONS_H

#include <ibway/text.h>

IBWAY_BEGIN_DECLS

#define IBWAY_OPTION_PATH_SIZE 512
#define IBWAY_MAX_SERVICE_RANGES 16
#define IBWAY_MAX_PROVIDERS 16
#define IBWAY_PROVIDER_NAME_SIZE 64
#define IBWAY_BUILT_IN_PROVIDER "ibacmp"

enum ibway_route_protocol { IBWAY_ROUTE_SA, IBWAY_ROUTE_ACM, IBWAY_ROUTE_AUTO };
enum ibway_loopback { IBWAY_LOOPBACK_LOCAL, IBWAY_LOOPBACK_NONE };
enum ibway_reply_route { IBWAY_REPLY_REQUEST, IBWAY_REPLY_SA };
enum ibway_server_mode { IBWAY_SERVER_UNIX, IBWAY_SERVER_LOOP, IBWAY_SERVER_OPEN };

struct ibway_service_ranges {
    uint32_t count;
    struct {
        uint64_t low, high;
    } ranges[IBWAY_MAX_SERVICE_RANGES];
    bool automatic; /* no ranges: every ID counts, unless the SA says that QoS is off */
};

/* What the resolver heeds. Each field is the option of that name, with its unit added. */
struct ibway_resolver_options {
    int32_t route_prot;           /* enum ibway_route_protocol */
    int32_t loopback_prot;        /* enum ibway_loopback */
    int32_t reply_route;          /* enum ibway_reply_route */
    int32_t addr_timeout_minutes; /* -1 is never */
    int32_t route_timeout_minutes;
    int32_t timeout_ms;
    int32_t retries;
    int32_t resolve_depth;
    int32_t sa_depth;
    int32_t send_depth;
    int32_t recv_depth;
    int32_t min_mtu_code;
    int32_t min_rate_code;
    int32_t verify_interval_s; /* 0 is never */
    int32_t verify_rate;       /* -1 is no limit */
    int32_t multicast_rate;
    int32_t fabric_size;   /* 0 is auto */
    int32_t cache_size;    /* peers for each endpoint */
    int32_t request_limit; /* lookups that may wait at once */
    bool bulk_fetch;
    struct ibway_gid sa_gid; /* all zero is none */
    struct ibway_service_ranges qos_service_ids;
};

/* The `provider` lines. A later line for the same prefix replaces an earlier one. */
struct ibway_providers {
    uint32_t count;
    struct ibway_provider_rule {
        char name[IBWAY_PROVIDER_NAME_SIZE];
        bool is_default; /* it serves every subnet prefix that no other rule names */
        uint64_t prefix;
    } rules[IBWAY_MAX_PROVIDERS];
};

/* Plain values: copy it freely. */
struct ibway_options {
    struct ibway_resolver_options resolver;
    int32_t route_preload; /* 0 is none */
    int32_t addr_preload;  /* 0 is none */
    int32_t server_mode;   /* enum ibway_server_mode */
    int32_t server_port;
    int32_t log_level;
    int32_t umad_debug_level;
    int32_t client_request_limit;  /* lookups that one connection may have waiting */
    int32_t user_request_limit;    /* the same over all of a user's connections */
    int32_t user_connection_limit; /* connections that one user may hold */
    bool acme_plus_kernel_only;
    bool support_ips_in_addr_cfg;
    bool ethernet_ports;
    char route_data_file[IBWAY_OPTION_PATH_SIZE];
    char addr_data_file[IBWAY_OPTION_PATH_SIZE];
    char log_file[IBWAY_OPTION_PATH_SIZE];
    char lock_file[IBWAY_OPTION_PATH_SIZE]; /* empty unless given: ibacm.pid in the run folder */
    bool kernel_queries;
    char exclude_ports[IBWAY_OPTION_PATH_SIZE]; /* for ibway_options_exclude_port */
    struct ibway_providers providers;
    char provider_lib_path[IBWAY_OPTION_PATH_SIZE]; /* empty unless given */
};

void ibway_options_init(struct ibway_options *options);

/*
 * Sets one option, or changes nothing, adds a problem at `line` and returns false. An unknown
 * name is a warning, and a bad value an error. `value` may be NULL, which is a bad value.
 */
bool ibway_options_set(struct ibway_options *options, const char *name, const char *value,
                       unsigned line, struct ibway_problems *problems);

/*
 * Sets every option in a file's text, and adds a problem for each line that is not as it should be.
 * A value of one of ibacm's options that ibacm reads as was meant, such as "2000ms" or a log level
 * past the highest, is taken with a warning.
 */
void ibway_options_read(struct ibway_options *options, const char *text, size_t size,
                        struct ibway_problems *problems);

/* Whether `exclude_ports` names this port, or its whole device. */
bool ibway_options_exclude_port(const struct ibway_options *options, const char *device,
                                unsigned port_number);

/* The name of the provider that serves ports with this subnet prefix. */
const char *ibway_options_provider(const struct ibway_options *options, uint64_t prefix);

/* The name of each option in turn, then NULL. */
const char *ibway_option_name(size_t index);

IBWAY_END_DECLS

#endif
