/* The statements that fail, restore and degrade switches and cables. */
#include "sim/scenario/grammar.h"

#include <string.h>

enum cable_action { CABLE_DOWN, CABLE_UP, CABLE_RETRAIN };

/* In a statement's `extra`. */
struct cable_fault {
    const struct topology_node *node;
    enum cable_action action;
    size_t count;
    const struct topology_port *ends[];
};

static const char *const state_words[] = {[CABLE_DOWN] = "down", [CABLE_UP] = "up", NULL};

static struct cable_fault *take_switch(struct parser *parser, struct statement *statement)
{
    const char *word = take_word(parser, "the switch's description or GUID");
    g_autoptr(GError) error = NULL;
    const struct topology_node *node =
        word ? topology_find_switch(parser->topology, word, &error) : NULL;

    if (error)
        parse_fail(parser, "%s", error->message);
    if (!node)
        return NULL;

    struct cable_fault *fault =
        g_malloc0(sizeof(*fault) + node->ports->len * sizeof(fault->ends[0]));

    fault->node = node;
    return statement->extra = fault;
}

static bool take_state(struct parser *parser, struct cable_fault *fault)
{
    unsigned choice;

    if (!take_choice(parser, "a state", state_words, &choice))
        return false;
    fault->action = (enum cable_action)choice;
    return true;
}

static bool parse_switch(struct parser *parser, struct statement *statement)
{
    struct cable_fault *fault = take_switch(parser, statement);

    return fault && take_state(parser, fault);
}

static APPLY(apply_switch)
{
    const struct cable_fault *fault = statement->extra;

    fabric_set_switch_up(fabric, fault->node, fault->action == CABLE_UP);
    return true;
}

/* A number; or `uplinks`, for all cables to other switches; or `uplink`, for the first of those. */
static bool take_ports(struct parser *parser, struct cable_fault *fault)
{
    const struct topology_node *node = fault->node;
    size_t most = take_if(parser, "uplinks") ? SIZE_MAX : take_if(parser, "uplink");
    uint64_t number = 0;

    if (!most && !take_number(parser, "the switch's port", 1, UINT8_MAX, &number))
        return false;
    for (guint i = 0; i < node->ports->len; i++) {
        const struct topology_port *end = node->ports->pdata[i];

        if (end->number == number || (fault->count < most && end->peer->node->is_switch))
            fault->ends[fault->count++] = end;
    }
    if (fault->count)
        return true;
    return most ? parse_fail(parser, "%.80s has no cable to another switch", node->description)
                : parse_fail(parser, "port %u of %.80s has no cable", (unsigned)number,
                             node->description);
}

static bool parse_cable(struct parser *parser, struct statement *statement)
{
    struct setting settings[] = {{"speed", SETTING_TEXT}, {"width", SETTING_TEXT}};
    struct cable_fault *fault = take_switch(parser, statement);

    if (!fault || !take_ports(parser, fault))
        return false;
    if (!*parser->words || !strchr(*parser->words, '='))
        return take_state(parser, fault);
    fault->action = CABLE_RETRAIN;
    return take_settings(parser, settings, G_N_ELEMENTS(settings)) &&
           (!settings[0].text || read_speed(parser, settings[0].text, &statement->link.speed)) &&
           (!settings[1].text || read_width(parser, settings[1].text, &statement->link.lanes));
}

static APPLY(apply_cable)
{
    const struct cable_fault *fault = statement->extra;

    for (size_t i = 0; i < fault->count; i++) {
        if (fault->action == CABLE_RETRAIN)
            fabric_retrain_cable(fabric, fault->ends[i], statement->link.speed,
                                 statement->link.lanes);
        else
            fabric_set_cable_up(fabric, fault->ends[i], fault->action == CABLE_UP);
    }
    return true;
}

const struct statement_form cable_statements[] = {
    {SUBJECT_NONE, "switch", "SWITCH down|up", STATEMENT_FABRIC, parse_switch, apply_switch},
    {SUBJECT_NONE, "cable", "SWITCH PORT down|up|[speed=S] [width=W]", STATEMENT_FABRIC,
     parse_cable, apply_cable},
    {0},
};
