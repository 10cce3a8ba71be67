/* An outage ends when the recoveries since have covered all that it struck. */
#include "sim/report/incidents.h"

#include "sim/scenario/grammar.h"

/* Far more than a page shows, and few enough that a scenario of a million lines stays quick. */
#define MAX_PAIRED 256

static bool has_verb(const struct statement *line, const char *verb)
{
    return g_str_equal(line->form->verb, verb);
}

/* Of `sa down`, `switch NAME up` and their like, what stands before the last word; or NULL. */
static char *thing_that_goes(const struct statement *line, const char *way)
{
    const char *last = line->text + strlen(line->text);

    while (last > line->text && !g_ascii_isspace(last[-1]))
        last--;
    if (line->form->subject != SUBJECT_NONE || !word_is(last, way))
        return NULL;
    return g_strchomp(g_ascii_strdown(line->text, last - line->text));
}

static enum incident_kind kind_of(const struct statement *line)
{
    g_autofree char *down = thing_that_goes(line, "down"), *up = thing_that_goes(line, "up");

    if (has_verb(line, "loss"))
        return line->fault.choice ? INCIDENT_OUTAGE : INCIDENT_RECOVERY;
    if (down || has_verb(line, "port down") || has_verb(line, "daemon stop") ||
        has_verb(line, "daemon pause"))
        return INCIDENT_OUTAGE;
    return up || has_verb(line, "port up") || has_verb(line, "daemon start") ? INCIDENT_RECOVERY
                                                                             : INCIDENT_CHANGE;
}

/* Whether `line` undoes `fault`, for those hosts that both name. */
static bool undoes(const struct statement *line, const struct statement *fault)
{
    g_autofree char *down = thing_that_goes(fault, "down"), *up = thing_that_goes(line, "up");

    if (has_verb(fault, "port down"))
        return has_verb(line, "port up") &&
               (!line->fault.port || line->fault.port == fault->fault.port);
    if (has_verb(fault, "daemon stop"))
        return has_verb(line, "daemon start") || has_verb(line, "daemon restart");
    return has_verb(fault, "loss") ? has_verb(line, "loss") : down && !g_strcmp0(down, up);
}

static bool is_mended(const struct incident *outage, const struct incident *last)
{
    const struct statement *fault = outage->statement;

    for (uint32_t i = 0; i < fault->hosts.count; i++) {
        const struct incident *later = last;

        while (later > outage &&
               !(host_set_has(&later->statement->hosts, host_set_at(&fault->hosts, i)) &&
                 undoes(later->statement, fault)))
            later--;
        if (later == outage)
            return false;
    }
    return true;
}

void incidents_add(GArray *incidents, const struct statement *statement)
{
    struct incident added = {statement, kind_of(statement), IBWAY_NEVER};

    if (statement->type == STATEMENT_DAEMON_PAUSE)
        added.until_ns = statement->at_ns + statement->duration_ns;
    g_array_append_val(incidents, added);

    struct incident *first = &g_array_index(incidents, struct incident, 0);
    struct incident *last = first + incidents->len - 1;

    for (struct incident *each = last - MIN(incidents->len - 1, MAX_PAIRED); each < last; each++)
        if (each->kind == INCIDENT_OUTAGE && each->until_ns == IBWAY_NEVER &&
            undoes(statement, each->statement) && is_mended(each, last))
            each->until_ns = statement->at_ns;
}
