/* A scenario as plain values: its fabric, its options, and its timed statements. */
#ifndef IBWAY_SIM_SCENARIO_H
#define IBWAY_SIM_SCENARIO_H

#include "engine/resolver/inspect.h"
#include "sim/fabric/faults.h"
#include "sim/fabric/sa.h"

IBWAY_BEGIN_DECLS

#define SCENARIO_MAX_FILE_SIZE ((size_t)64 * 1024 * 1024)
#define SCENARIO_MAX_REQUESTS UINT64_C(20000000)
#define SCENARIO_MAX_TIME_NS (UINT64_C(365) * 24 * 60 * IBWAY_MINUTE)

/* Each names the fields of struct statement that it uses. */
enum statement_type {
    /* Whatever scenario_apply() performs. */
    STATEMENT_FABRIC,
    /* A header line that only the loader and scenario_build() need. */
    STATEMENT_HEADER,
    STATEMENT_SET,         /* hosts, set; as a header line too. The value is known to be good */
    STATEMENT_RESOLVE,     /* hosts, targets, label, resolve */
    STATEMENT_DAEMON_STOP, /* hosts */
    STATEMENT_DAEMON_START,
    STATEMENT_DAEMON_RESTART,
    STATEMENT_DAEMON_FLUSH,
    STATEMENT_DAEMON_RELOAD,
    STATEMENT_FILE,                /* file; as a header line too */
    STATEMENT_DAEMON_PAUSE,        /* hosts, duration_ns */
    STATEMENT_INJECT,              /* hosts, targets, inject */
    STATEMENT_EXPECT_OUTCOME,      /* label, outcome */
    STATEMENT_EXPECT_PATH,         /* label, path */
    STATEMENT_EXPECT_STATE,        /* hosts, targets (one host), state */
    STATEMENT_EXPECT_COUNTER,      /* counter, of enum run_counter */
    STATEMENT_EXPECT_HOST_COUNTER, /* hosts, counter, of enum ibway_counter */
    /* A row of connection_statements; `extra` says the rest. */
    STATEMENT_CONNECTION,
};

enum target_type {
    TARGETS_HOSTS,   /* hosts */
    TARGETS_LITERAL, /* literal */
    TARGETS_RANDOM,  /* `count` other hosts for each; there are always that many */
    TARGETS_UNKNOWN, /* `count` addresses that no host has */
};

struct targets {
    enum target_type type;
    uint32_t count; /* for each source, whatever the type */
    struct host_set hosts;
    struct ibway_addr literal;
};

enum outcome {
    OUTCOME_OK,
    OUTCOME_TIMEOUT,
    OUTCOME_NODATA,
    OUTCOME_REJECTED,
    OUTCOME_FAILED,
    OUTCOME_PENDING,
    OUTCOME_BAD_SOURCE,
    OUTCOME_BAD_TARGET,
    OUTCOME_NOMEM,
    OUTCOME_INVALID,
    OUTCOME_NOTCONN,
    OUTCOME_UNVERIFIED,
    OUTCOME_VERIFIED,
    OUTCOME_STALE,
};

/* The values of mtu and rate are wire codes, without the selector. */
enum path_key { PATH_SLID, PATH_DLID, PATH_SL, PATH_PKEY, PATH_MTU, PATH_RATE, PATH_KEY_COUNT };

enum run_counter {
    RUN_SA_QUERIES,
    RUN_MULTICASTS,
    RUN_SA_RECORDS,
    RUN_SA_DROPPED,
    RUN_SA_JOINS,
    RUN_SA_TABLES,
    RUN_SA_BUSY_US,
    RUN_SA_ANSWERED,
    RUN_OVERFLOWS,
};

enum comparison { COMPARE_AT_MOST, COMPARE_EQUAL, COMPARE_AT_LEAST };
enum delivery { DELIVERY_AUTO, DELIVERY_EAGER, DELIVERY_LAZY };

/* The words of the four enumerations above, by value, each ending in NULL. */
extern const char *const outcome_words[];
extern const char *const path_key_words[];
extern const char *const run_counter_words[];
extern const char *const comparison_words[];

uint64_t run_counter_value(const struct fabric *fabric, enum run_counter counter);
bool comparison_holds(enum comparison comparison, uint64_t actual, uint64_t expected);

struct statement {
    enum statement_type type;
    const struct statement_form *form;
    unsigned line;
    uint64_t at_ns;
    char *text; /* as written, without its time and comment */
    struct host_set hosts;
    struct targets targets;
    uint32_t subnets; /* a bit for each that it applies to, where it takes subnet=NAME */
    uint32_t label;   /* an index into the scenario's labels */
    void *extra;      /* the form's own; freed with g_free() */
    union {
        struct {
            enum ibway_addr_type by; /* for targets that are hosts */
            uint32_t flags;          /* enum ibway_lookup_flag */
            uint32_t window;         /* 0 is all at once */
            uint32_t repeat;         /* at least 1 */
            uint32_t port;           /* the source's Nth port; 0 is any */
            uint8_t gid_index;       /* in the source port's table */
            bool kernel;
            bool warm;           /* each lookup says how many are to follow */
            uint32_t user;       /* the owner of the lookups, unless they are the kernel's */
            uint64_t service_id; /* these four are 0 unless given */
            uint16_t pkey;
            uint16_t qos_class;
            uint8_t traffic_class;
        } resolve;
        struct {
            const char *option;
            const char *value;
        } set;
        struct {
            const struct link_speed *speed;
            uint8_t lanes; /* 0 unless given */
        } link;
        struct {
            const char *name;
            const char *text;
        } file;
        uint64_t duration_ns;
        bool keeps_cache; /* a restart */
        struct {
            const uint8_t *bytes;
            size_t size;
        } inject;
        struct {
            enum outcome expected;
            uint64_t within_ns;    /* IBWAY_NEVER unless given */
            uint32_t at_least_ppm; /* FABRIC_CERTAIN unless given */
        } outcome;
        struct {
            uint32_t given; /* a bit for each enum path_key */
            uint16_t values[PATH_KEY_COUNT];
        } path;
        enum ibway_state state;
        struct {
            unsigned which;
            enum comparison comparison;
            uint64_t value;
        } counter;
        /* What a fabric statement or a header line needs, as its form sees fit. */
        struct {
            uint64_t number;
            uint32_t choice;
            uint32_t port;
            uint16_t pkey;
            struct delay_range delay;
        } fault;
    };
};

struct label {
    char *name;
    unsigned line;
    uint64_t requests;
};

/* OpenSM's files for one subnet. */
struct subnet_policy {
    char *partitions_path;
    char *qos_path;
    struct policy *policy; /* NULL if it has neither */
    bool is_shared;        /* an earlier subnet owns the policy */
};

struct scenario {
    char *name;
    struct topology *topology;
    struct subnet_policy policies[TOPOLOGY_MAX_SUBNETS];
    uint64_t seed; /* change it before scenario_build() to run with another */
    enum delivery delivery;
    bool has_users;     /* some lookup has an owner other than root */
    bool has_qos;       /* some line is about QoS, so the SA has it from the start */
    bool checks_header; /* some header line can conflict with another */
    uint64_t clock_ns;
    struct host_set stopped;
    struct statement *header;
    size_t header_count;
    struct statement *statements; /* the timed ones, in order */
    size_t statement_count;
    struct label *labels;
    uint32_t label_count;
    uint64_t requests;             /* over all labels */
    struct ibway_options *options; /* private: the distinct sets, and each host's among them */
    uint32_t *options_of_host;
};

/*
 * `fabric_file`, unless NULL, is a topology that replaces the `fabric` line. An error is an
 * INPUT_ERROR, of whole lines of "FILE:LINE: cause".
 */
struct scenario *scenario_load(const char *path, const char *fabric_file, GError **error);
/* `name` is for messages, and its folder for `fabric file`. If it is NULL, no file is read. */
struct scenario *scenario_parse(const char *text, size_t size, const char *name,
                                const char *fabric_file, GError **error);
void scenario_free(struct scenario *scenario);

/* A host's options at boot. Hosts with the same `set` lines share a pointer. */
const struct ibway_options *scenario_options(const struct scenario *scenario, uint32_t host);
/* Where a file that the scenario names is, which is relative to the scenario. Free it. */
char *scenario_path(const struct scenario *scenario, const char *name);
/* What the last `file` line up to that line put in the file, or NULL if there is no such line. */
const char *scenario_file(const struct scenario *scenario, const char *name, unsigned line);
/* The fabric of the header lines, at time 0. Free it before the scenario. */
struct fabric *scenario_build(const struct scenario *scenario);
/* Performs a STATEMENT_FABRIC. An error, such as a LID in use, is the cause alone. */
bool scenario_apply(struct fabric *fabric, const struct statement *statement, GError **error);

/* Reads one timed statement that has no time before it. An error is the cause alone. */
struct statement *statement_parse(const struct fabric *fabric, const char *text, GError **error);
void statement_free(struct statement *statement);

IBWAY_END_DECLS

#endif
