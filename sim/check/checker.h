/* What the checkers share. */
#ifndef IBWAY_SIM_CHECKER_H
#define IBWAY_SIM_CHECKER_H

#include "sim/check/check.h"
#include "sim/check/history.h"
#include "sim/check/past.h"

/* An SA that takes longer can make a check miss its 100 ms. */
#define SLOW_SA_NS (20 * IBWAY_MS)
/* What the README promises of a change that a daemon can announce. */
#define ANNOUNCED_NS IBWAY_SECOND

/* The last time that something happened, where 0 is never. */
struct mark {
    uint64_t after_ns; /* the time, plus one */
};

struct watched_qp {
    uint32_t handle;
    uint16_t pkey;
    uint32_t requests_posted, responses_posted;
    uint64_t response_token;
    GArray *unanswered; /* of struct flight: requests young enough to hold a credit */
};

struct watched_port {
    bool known_down;
    GArray *qps;
    GArray *unanswered;    /* of struct flight, to the SA */
    uint64_t spent_ns;     /* when `spent` was counted */
    uint64_t spent;        /* of the multicast budget, in billionths of a packet */
    struct news *news;     /* see news.h */
    struct files *files;   /* see files.h; NULL if nothing was preloaded */
    struct audits *audits; /* see audits.h; NULL before the first answer */
};

struct watched_host {
    const struct fabric_host *host;
    struct ibway_resolver *resolver;   /* NULL while its daemon is stopped */
    const struct ibway_options *given; /* a paused daemon has yet to read them */
    bool stopping;
    bool ever_started;
    struct watched_port *ports;
    struct turns *turns;                   /* see turns.h */
    struct ibway_resolver_options options; /* as its resolver has them */
    bool configured;
    struct mark used_groups, derived, narrowed_qos; /* a reload came while such an option was set */
    uint64_t pending;
    uint64_t longest_deadline_ns;
    uint64_t longest_interval_ns; /* IBWAY_NEVER if verification has been off */
    struct mark crowded;          /* its address credits, budget or request table ran out */
    struct mark sa_crowded;
    struct mark unsent; /* a request to the SA could not leave it */
};

struct checker {
    struct journal *journal;
    struct fabric *fabric;
    struct history *history;
    struct past *past;
    struct ibway_resolver_options defaults;
    struct watched_host *hosts;
    struct mark loss;   /* a packet was lost or late, or the SA was away or slow */
    struct mark unsent; /* a request to the SA could not leave its host */
    struct mark change; /* a host, port or SM changed */
    uint64_t packet_delay_ns, event_delay_ns, paused_ns; /* the longest, and the sum, so far */
    uint64_t fault_ns,
        previous_fault_ns; /* the times of the last two statements that changed something */
    uint64_t last_deadline_ns;
    bool awaits_conflict; /* the last change was a claim, and no daemon has reported it */
    bool forged;          /* the scenario has injected a well-formed packet, which may lie */
};

/* A successful answer, with the ports that it joins. */
struct served {
    struct watched_host *daemon;
    struct watched_port *port;
    const struct request *request;
    const struct statement *statement;
    struct claim claim;
    const struct fabric_port
        *to;         /* has, or last had, the DGID; NULL only if a file gave the path */
    bool direct;     /* it bypassed the cache */
    bool unverified; /* the engine's own word, which can count against it but never for it */
};

static inline uint64_t checker_now(const struct checker *checker)
{
    return fabric_now(checker->fabric);
}

static inline void mark_now(const struct checker *checker, struct mark *mark)
{
    mark->after_ns = MAX(mark->after_ns, checker_now(checker) + 1);
}

/* Whether it has happened since `margin_ns` before `at_ns`. */
static inline bool marked_since(const struct mark *mark, uint64_t at_ns, uint64_t margin_ns)
{
    return mark->after_ns && mark->after_ns + margin_ns > at_ns;
}

static inline struct watched_host *watched(const struct checker *checker,
                                           const struct fabric_host *host)
{
    return &checker->hosts[host->index];
}

void checker_note_impairments(struct checker *checker);
/* How long news of a change may be on its way, given the delays and pauses so far. */
uint64_t checker_slack_ns(const struct checker *checker);
/* Whether every fault ended so long before the request that its effects should be over. */
bool checker_is_calm(const struct checker *checker, const struct request *request);
/* The same, but for requests to the SA that could not be sent. */
bool checker_fabric_is_calm(const struct checker *checker, const struct request *request);
/* Whether the last change came alone, with nothing lost since well before it. */
bool checker_change_was_alone(const struct checker *checker);
/* Whether the port can ask the SA. */
bool checker_has_sa(const struct fabric_port *port);
/* Whether daemons on both ports hear each other's multicasts in that partition. */
bool checker_can_talk(const struct checker *checker, const struct fabric_port *from,
                      const struct fabric_port *to, uint16_t pkey);
/* Whether nothing has kept the announcement of the last change from reaching `to`. */
bool checker_could_announce(const struct checker *checker, const struct fabric_port *from,
                            const struct fabric_port *to, uint16_t pkey);
/* False for an IP address that the port has on another partition. */
bool checker_answers_in(const struct fabric_port *port, const struct ibway_addr *addr,
                        uint16_t pkey);

/* The message follows "node1's answer for node2, at 1s, ". */
void fail_answer(struct checker *checker, const struct request *request, const char *rule,
                 const char *format, ...) IBWAY_PRINTF(4, 5);

#endif
