/* What the checkers have seen: disturbances, and which peers each host has heard. */
#include "sim/check/checker.h"

/* Who has met whom is kept only where that table stays small. */
enum { MOST_HOSTS_TO_TRACK = 256 };

/* Called before each statement, so it notes the impairments that have held until now. */
void checker_note_impairments(struct checker *checker)
{
    const struct fabric_impairments *impairments = fabric_impairments(checker->fabric);

    checker->packet_delay_ns = MAX(checker->packet_delay_ns, impairments->delay.max_ns);
    checker->event_delay_ns = MAX(checker->event_delay_ns, impairments->event_delay.max_ns);
    if (impairments->delay.max_ns || impairments->loss_ppm ||
        fabric_sa_stats(checker->fabric)->down ||
        fabric_sa_costs(checker->fabric)->query_ns > SLOW_SA_NS)
        mark_now(checker, &checker->loss);
}

static void *meeting(const struct fabric_port *from, const struct fabric_port *peer, uint16_t pkey)
{
    return GSIZE_TO_POINTER((gsize)from->ordinal << 40 | (gsize)peer->index << 16 |
                            (pkey | IBWAY_PKEY_FULL));
}

void checker_meet(struct checker *checker, const struct fabric_port *from,
                  const struct fabric_port *peer, uint16_t pkey)
{
    struct watched_host *host = &checker->hosts[from->host->index];

    if (!peer || fabric_host_count(checker->fabric) > MOST_HOSTS_TO_TRACK)
        return;
    if (!host->met)
        host->met = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(host->met, meeting(from, peer, pkey),
                        GSIZE_TO_POINTER(ibway_gid_guid(&peer->gid)));
}

bool checker_has_met(const struct checker *checker, const struct fabric_port *from,
                     const struct fabric_port *peer, uint16_t pkey)
{
    const struct watched_host *host = &checker->hosts[from->host->index];

    return host->met && g_hash_table_lookup(host->met, meeting(from, peer, pkey)) ==
                            GSIZE_TO_POINTER(ibway_gid_guid(&peer->gid));
}

void fail_answer(struct checker *checker, const struct request *request, const char *rule,
                 const char *format, ...)
{
    struct journal *journal = checker->journal;
    char target[IBWAY_ADDR_TEXT_SIZE], time[DURATION_TEXT_SIZE];
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    journal_fail(journal, request_statement(journal, request)->line, rule,
                 "%s's answer for %s, at %s, %s",
                 fabric_host(journal->fabric, request->source)->name,
                 request_target_text(journal, request, target),
                 duration_text(checker_now(checker), time), what);
}
