/* Replays a scenario's faults on a spare fabric, with no host running. */
#include "sim/check/past.h"

enum { MOST_PORTS_KEPT = 200000 };

struct era {
    struct past_change end;
    size_t statements;     /* how many had been applied */
    struct fabric *fabric; /* NULL until it is wanted */
};

struct past {
    const struct scenario *scenario;
    struct fabric *present;
    GArray *eras;
    size_t statements;
    uint64_t ports_kept;
};

static struct era *era_at(const struct past *past, unsigned index)
{
    return &g_array_index(past->eras, struct era, index);
}

static void on_change(void *data, const struct fabric_change *change)
{
    struct past *past = data;
    struct era era = {{fabric_now(past->present), change->port}, past->statements};

    if (change->type != FABRIC_CHANGE_LINK && change->type != FABRIC_CHANGE_QOS &&
        change->type != FABRIC_CHANGE_CABLING)
        return;
    /* If a statement is making the change, the era ends before that statement. */
    era.statements -= past->scenario->statements[past->statements - 1].at_ns == era.end.at_ns;
    g_array_append_val(past->eras, era);
}

struct past *past_new(const struct scenario *scenario, struct fabric *fabric)
{
    struct past *past = g_new(struct past, 1);

    *past = (struct past){scenario, fabric, g_array_new(FALSE, FALSE, sizeof(struct era))};
    fabric_observe(fabric, on_change, past);
    return past;
}

static void drop_fabrics(struct past *past)
{
    for (unsigned i = 0; i < past->eras->len; i++)
        g_clear_pointer(&era_at(past, i)->fabric, fabric_free);
    past->ports_kept = 0;
}

void past_free(struct past *past)
{
    drop_fabrics(past);
    g_array_unref(past->eras);
    g_free(past);
}

void past_note_statement(struct past *past, const struct statement *statement)
{
    past->statements = (size_t)(statement - past->scenario->statements) + 1;
}

unsigned past_change_count(const struct past *past)
{
    return past->eras->len;
}

const struct past_change *past_change(const struct past *past, unsigned index)
{
    return &era_at(past, index)->end;
}

static void run_until(struct fabric *fabric, uint64_t until_ns)
{
    while (fabric_run_one(fabric, until_ns))
        ;
    fabric_set_time(fabric, until_ns);
}

struct fabric *past_before(struct past *past, unsigned index)
{
    struct era *era = era_at(past, index);

    if (era->fabric)
        return era->fabric;
    if (past->ports_kept > MOST_PORTS_KEPT)
        drop_fabrics(past);
    era->fabric = scenario_build(past->scenario);
    past->ports_kept += fabric_port_count(era->fabric);
    for (size_t i = 0; i < era->statements; i++) {
        const struct statement *statement = &past->scenario->statements[i];

        run_until(era->fabric, statement->at_ns);
        if (statement->type == STATEMENT_FABRIC)
            scenario_apply(era->fabric, statement, NULL);
    }
    run_until(era->fabric, MAX(era->end.at_ns, 1) - 1);
    return era->fabric;
}
