/* The timed statements that listen, connect and disconnect. */
#include "sim/scenario/connection_statements.h"

#include "sim/scenario/grammar.h"

static struct connection_statement *begin(struct statement *statement)
{
    struct connection_statement *connection = g_new0(struct connection_statement, 1);

    connection->verb = (enum connection_verb)statement->form->variant;
    return statement->extra = connection;
}

static bool parse_listen(struct parser *parser, struct statement *statement)
{
    struct setting settings[] = {{"reject", SETTING_FLAG}, {"after", SETTING_DURATION}};
    struct connection_statement *listen = begin(statement);

    if (!take_number(parser, "the service ID", 0, UINT64_MAX, &listen->service_id) ||
        !take_settings(parser, settings, G_N_ELEMENTS(settings)))
        return false;
    listen->reject = settings[0].value;
    listen->after_ns = settings[1].value;
    return true;
}

static bool parse_connect(struct parser *parser, struct statement *statement)
{
    struct setting service = {"service", SETTING_NUMBER, 0, UINT64_MAX, .required = true};

    if (!take_targets(parser, &statement->targets) || !take_settings(parser, &service, 1))
        return false;
    begin(statement)->service_id = service.value;
    return take_new_label(parser, (uint64_t)statement->hosts.count * statement->targets.count);
}

static bool parse_disconnect(struct parser *parser, struct statement *statement)
{
    begin(statement);
    return take_label(parser);
}

const struct statement_form connection_statements[] = {
    {SUBJECT_HOSTS, "listen", "SERVICE [reject] [after=DURATION]", STATEMENT_CONNECTION,
     parse_listen, NULL, CONNECTION_LISTEN},
    {SUBJECT_HOSTS, "connect", "TARGETS service=ID as LABEL", STATEMENT_CONNECTION, parse_connect,
     NULL, CONNECTION_CONNECT},
    {SUBJECT_NONE, "disconnect", "LABEL", STATEMENT_CONNECTION, parse_disconnect, NULL,
     CONNECTION_DISCONNECT},
    {0},
};
