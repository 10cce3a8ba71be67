/* What each statement does to a live fabric, with the few that only a live fabric has. */
#include "sim/live/statements.h"

#include "sim/input.h"
#include "sim/live/daemons.h"
#include "sim/live/files.h"
#include "sim/live/kernel/kernel.h"
#include "sim/live/network.h"
#include "sim/live/status.h"

#define MAX_WORDS 4

static void on_change(void *data, const struct fabric_change *change)
{
    struct live *live = data;
    bool claimed = change->type == FABRIC_CHANGE_ADDRESS_CLAIMED;
    bool added = claimed || change->type == FABRIC_CHANGE_ADDRESS_ADDED;

    if (!added && change->type != FABRIC_CHANGE_ADDRESS_REMOVED)
        return;

    struct live_host *host = change->port->host->driver;
    GError **error = live->edit_error ? NULL : &live->edit_error;

    if (host)
        host->daemon.stale = true;
    if (files_change_address(live, change->address, added, error) && !claimed &&
        ibway_addr_is_ip(&change->address->addr))
        network_change_address(live, change->address, added, error);
}

void statements_begin(struct live *live)
{
    fabric_observe(live->fabric, on_change, live);
}

static struct fabric_host *host_at(const struct live *live, const struct host_set *set, uint32_t i)
{
    return fabric_host(live->fabric, host_set_at(set, i));
}

static bool change_fabric(struct live *live, const struct statement *statement, GError **error)
{
    /* What programs have sent is counted on the cables that it took, before they change. */
    kernel_collect(live);

    bool applied = scenario_apply(live->fabric, statement, error);

    kernel_follow_change(live);
    if (live->edit_error) {
        g_propagate_error(applied ? error : NULL, g_steal_pointer(&live->edit_error));
        return false;
    }
    return applied;
}

static bool set_option(struct live *live, const struct statement *statement, GError **error)
{
    for (uint32_t i = 0; i < statement->hosts.count; i++) {
        struct fabric_host *model = host_at(live, &statement->hosts, i);

        if (model->driver)
            live_host(live, model)->daemon.stale = true;
    }
    return files_set_option(live, statement, error);
}

static void steer_daemon(struct live_host *host, const struct statement *statement)
{
    enum statement_type type = statement->type;

    if (type == STATEMENT_DAEMON_STOP || type == STATEMENT_DAEMON_RESTART)
        daemon_stop(host);
    if (type == STATEMENT_DAEMON_START || type == STATEMENT_DAEMON_RESTART)
        daemon_start(host);
    if (type == STATEMENT_DAEMON_PAUSE)
        daemon_pause(host, statement->duration_ns);
    if (type == STATEMENT_DAEMON_FLUSH)
        daemon_flush(host);
}

/* A host that is named may get its first daemon, but `all` means those that have had one. */
static bool starts_new_daemons(const struct live *live, const struct statement *statement)
{
    bool says_all =
        g_ascii_strncasecmp(statement->text, "all", 3) == 0 && g_ascii_isspace(statement->text[3]);

    for (unsigned i = 0; says_all && i < live->hosts->len; i++)
        if (((const struct live_host *)live->hosts->pdata[i])->daemon.managed)
            return false;
    return statement->type == STATEMENT_DAEMON_START;
}

static bool steer_daemons(struct live *live, const struct statement *statement, GError **error)
{
    bool adopts = starts_new_daemons(live, statement);
    uint32_t reached = 0;

    if (adopts && statement->hosts.count > LIVE_MAX_DAEMONS)
        return input_fail(error, "that names %u hosts, and the limit on daemons is %d",
                          statement->hosts.count, LIVE_MAX_DAEMONS);
    for (uint32_t i = 0; i < statement->hosts.count; i++) {
        struct fabric_host *model = host_at(live, &statement->hosts, i);

        if (adopts || (model->driver && live_host(live, model)->daemon.managed)) {
            steer_daemon(live_host(live, model), statement);
            reached++;
        }
    }
    if (reached == 0)
        g_set_error(error, LIVE_ERROR, 0, "`ibway-sim live` has started no daemon there");
    return reached > 0;
}

static bool inject(struct live *live, const struct statement *statement, GError **error)
{
    const struct targets *targets = &statement->targets;

    if (targets->type != TARGETS_HOSTS)
        return input_fail(error, "on a live fabric, the targets must be hosts");
    for (uint32_t from = 0; from < statement->hosts.count; from++)
        for (uint32_t to = 0; to < targets->hosts.count; to++)
            kernel_inject(live, host_at(live, &statement->hosts, from),
                          host_at(live, &targets->hosts, to), statement->inject.bytes,
                          statement->inject.size);
    return true;
}

static bool perform_common(struct live *live, const struct statement *statement, GError **error)
{
    switch (statement->type) {
    case STATEMENT_FABRIC:
        return change_fabric(live, statement, error);
    case STATEMENT_SET:
        return set_option(live, statement, error);
    case STATEMENT_DAEMON_STOP:
    case STATEMENT_DAEMON_START:
    case STATEMENT_DAEMON_RESTART:
    case STATEMENT_DAEMON_FLUSH:
    case STATEMENT_DAEMON_PAUSE:
        return steer_daemons(live, statement, error);
    case STATEMENT_INJECT:
        return inject(live, statement, error);
    default:
        return input_fail(error, "that statement is for `ibway-sim run`; on a live fabric, "
                                 "programs ask for themselves under `ibway-sim exec`");
    }
}

static bool plug_devices(struct live_host *host, bool present, const char *name, GError **error)
{
    return kernel_plug(host, name, present) ||
           input_fail(error, "%s has no device '%s'", host->model->name, name);
}

static bool hold_completions(struct live_host *host, bool held, const char *name, GError **error)
{
    if (name)
        return input_fail(error, "unexpected '%s'", name);
    kernel_hold_completions(host, held);
    return true;
}

/* HOSTS NOUN on|off [NAME] */
static const struct live_form {
    const char *noun, *on, *off;
    bool (*apply)(struct live_host *host, bool on, const char *name, GError **error);
} live_forms[] = {
    {"device", "add", "remove", plug_devices},
    {"completions", "hold", "release", hold_completions},
};

static bool read_hosts(const struct live *live, const char *text, struct host_set *hosts,
                       GError **error)
{
    struct ibway_problems problems = {0};
    bool read = host_set_parse(hosts, text, live->scenario->topology, 0, &problems) ||
                input_fail(error, "%s", problems.items[0].message);

    ibway_problems_clear(&problems);
    return read;
}

static bool perform_live(struct live *live, const struct live_form *form, char **words,
                         size_t count, GError **error)
{
    bool on = count > 2 && g_ascii_strcasecmp(words[2], form->on) == 0;
    struct host_set hosts = {0};

    if (count < 3 || count > MAX_WORDS || !(on || g_ascii_strcasecmp(words[2], form->off) == 0))
        return input_fail(error, "expected HOSTS %s %s|%s", form->noun, form->on, form->off);

    bool done = read_hosts(live, words[0], &hosts, error);

    for (uint32_t i = 0; done && i < hosts.count; i++)
        done = form->apply(live_host(live, host_at(live, &hosts, i)), on,
                           count == MAX_WORDS ? words[3] : NULL, error);
    kernel_follow_change(live);
    host_set_clear(&hosts);
    return done;
}

static bool show(struct live *live, const char *list, GString *output, GError **error)
{
    struct host_set hosts = {0};

    if (list && !read_hosts(live, list, &hosts, error))
        return false;
    status_show(live, &hosts, output);
    host_set_clear(&hosts);
    return true;
}

/* The scenario reader knows neither our own statements, nor that it was given no time. */
static void add_hint(GError *error, char **words, size_t count)
{
    struct ibway_nearest first = {.word = words[0]}, second = {.word = words[count > 1]};
    const char *hint = "; `do` takes a statement without its time";

    ibway_nearest_offer(&first, "show");
    for (size_t i = 0; i < G_N_ELEMENTS(live_forms); i++)
        ibway_nearest_offer(&second, live_forms[i].noun);
    if (!g_regex_match_simple("^\\+?[0-9.]+([num]?s|m|h)$", words[0], 0, 0))
        hint = ibway_nearest_hint(first.best ? &first : &second);

    char *message = g_strconcat(g_strchomp(error->message), hint, NULL);

    g_free(error->message);
    error->message = message;
}

bool statement_perform(struct live *live, const char *text, GString *output, GError **error)
{
    g_autofree char *copy = g_strchomp(g_strdup(text));
    char *words[MAX_WORDS];
    size_t count = ibway_split_words(copy, words, MAX_WORDS);

    if (count >= 1 && count <= 2 && g_ascii_strcasecmp(words[0], "show") == 0)
        return show(live, count == 2 ? words[1] : NULL, output, error);
    for (size_t i = 0; count >= 2 && i < G_N_ELEMENTS(live_forms); i++)
        if (g_ascii_strcasecmp(words[1], live_forms[i].noun) == 0)
            return perform_live(live, &live_forms[i], words, count, error);

    struct statement *statement = statement_parse(live->fabric, text, error);
    bool done = statement && perform_common(live, statement, error);

    if (!statement && count > 0 && !strstr((*error)->message, "did you mean"))
        add_hint(*error, words, count);
    g_clear_pointer(&statement, statement_free);
    daemons_reload(live);
    return done;
}
