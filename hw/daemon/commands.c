/* ibwayctl's commands. Anyone may look; only root and our own user may change anything. */
#include "hw/daemon/clients.h"
#include "hw/daemon/control.h"
#include "hw/daemon/describe.h"
#include "hw/daemon/recorder.h"
#include "hw/daemon/session.h"
#include "hw/loop/log.h"

struct question {
    uint64_t cookie;
    struct session *session; /* NULL once it has gone */
    struct user *user;
    json_int_t id;
    uint64_t asked_ns;
    bool routed; /* the routing table was asked for the source */
    struct ibway_addr source;
    bool then_query_sa; /* the SA knows no names, so this lookup only finds the two GIDs */
    struct ibway_path hint;
    uint32_t owner;
    GList link; /* in its session */
};

static int append_output(const char *text, size_t size, void *output)
{
    g_string_append_len(output, text, (gssize)size);
    return 0;
}

void session_send(struct session *session, json_t *value)
{
    json_dump_callback(value, append_output, session->output, JSON_COMPACT);
    g_string_append_c(session->output, '\n');
    json_decref(value);
}

json_t *session_refusal(const char *message)
{
    return json_pack("{ss}", "error", message);
}

/* An address travels as {"type": enum ibway_addr_type, "bytes": base 64}, and may be absent. */
static bool take_addr(const json_t *request, const char *key, struct ibway_addr *addr)
{
    json_t *value = json_object_get(request, key);
    uint8_t padded[IBWAY_ADDR_SIZE] = {0};
    const char *text;
    gsize size;
    int type;

    *addr = (struct ibway_addr){0};
    if (!value)
        return true;
    if (json_unpack(value, "{siss}", "type", &type, "bytes", &text) < 0)
        return false;

    g_autofree uint8_t *bytes = g_base64_decode(text, &size);

    memcpy(padded, bytes, MIN(size, sizeof padded));
    return size <= sizeof padded && ibway_addr_set(addr, (unsigned)type, padded);
}

static bool take_hint(const json_t *request, struct ibway_path *hint)
{
    struct ibway_addr sgid;

    if (!take_addr(request, "sgid", &sgid))
        return false;
    *hint = (struct ibway_path){
        .sgid = ibway_addr_gid(&sgid),
        .slid = (uint16_t)json_integer_value(json_object_get(request, "slid")),
        .pkey = (uint16_t)json_integer_value(json_object_get(request, "pkey")),
        .service_id = (uint64_t)json_integer_value(json_object_get(request, "service_id")),
        .qos_class = (uint16_t)json_integer_value(json_object_get(request, "qos_class")),
        .traffic_class = (uint8_t)json_integer_value(json_object_get(request, "traffic_class")),
    };
    return true;
}

/* Makes it what a program sends for a direct query, in which the hint names the destination. */
static void ask_directly(struct ibway_lookup *lookup)
{
    if (lookup->target.type == IBWAY_ADDR_GID)
        lookup->hint.dgid = ibway_addr_gid(&lookup->target);
    else
        lookup->hint.dlid = ibway_addr_lid(&lookup->target);
    lookup->hint.reversible = true;
    lookup->flags = IBWAY_LOOKUP_QUERY_SA;
}

static json_t *do_status(struct session *session, const json_t *request G_GNUC_UNUSED)
{
    return describe_daemon(session->control->daemon);
}

static json_t *do_resolve(struct session *session, const json_t *request)
{
    struct control *control = session->control;
    struct daemon *daemon = control->daemon;
    struct ibway_lookup lookup = {.cookie = CONTROL_COOKIE | ++control->cookies,
                                  .owner = session->user->owner};
    struct question question = {lookup.cookie, session, session->user,
                                json_integer_value(json_object_get(request, "id")),
                                loop_now(daemon->loop)};
    enum ibway_cause cause = IBWAY_CAUSE_NONE;

    if (!take_addr(request, "target", &lookup.target) || !lookup.target.type ||
        !take_addr(request, "source", &lookup.source) || !take_hint(request, &lookup.hint))
        return session_refusal("the request holds a bad address");
    lookup.batch = (uint32_t)json_integer_value(json_object_get(request, "batch"));
    if (json_is_true(json_object_get(request, "query_sa"))) {
        question.hint = lookup.hint;
        question.owner = lookup.owner;
        question.then_query_sa =
            lookup.target.type == IBWAY_ADDR_NAME || ibway_addr_is_ip(&lookup.target);
        if (!question.then_query_sa)
            ask_directly(&lookup);
    } else if (session->user->privileged && json_is_true(json_object_get(request, "confirm"))) {
        lookup.flags = IBWAY_LOOKUP_CONFIRM;
    }

    /* The source is the one that a program on this host would get. */
    question.routed = !lookup.source.type && !lookup.hint.pkey && ibway_addr_is_ip(&lookup.target);
    if (question.routed && !host_select_source(daemon->driver.host, &lookup.target, &lookup.source))
        cause = IBWAY_CAUSE_NO_ENDPOINT;
    else
        question.source = lookup.source;
    if (!session->user->privileged &&
        user_load(session->user, question.asked_ns) >=
            (uint32_t)daemon->settings.options.user_request_limit &&
        (lookup.flags || question.then_query_sa ||
         ibway_resolver_state(daemon->driver.resolver, question.asked_ns, &lookup) !=
             IBWAY_STATE_READY))
        cause = IBWAY_CAUSE_TOO_MANY_REQUESTS;

    struct question *kept = g_memdup2(&question, sizeof question);

    g_hash_table_insert(control->questions, &kept->cookie, kept);
    g_queue_push_tail_link(&session->questions, &kept->link);
    session->waiting++;
    session->user->requests++;
    if (cause == IBWAY_CAUSE_NONE) {
        driver_step(&daemon->driver,
                    &(struct ibway_event){.type = IBWAY_EVENT_LOOKUP, .lookup = &lookup});
        return NULL;
    }
    clients_count_rejection(daemon->clients, cause);
    control_answer(control, &(struct ibway_answer){.cookie = lookup.cookie,
                                                   .status = ibway_cause_info(cause)->status,
                                                   .cause = cause});
    return NULL;
}

static void query_sa_between(struct daemon *daemon, struct question *question,
                             const struct ibway_path *found)
{
    struct ibway_lookup lookup = {.cookie = question->cookie,
                                  .owner = question->owner,
                                  .target = ibway_addr_of_gid(&found->dgid),
                                  .hint = question->hint};

    lookup.hint.sgid = found->sgid;
    lookup.hint.pkey = found->pkey;
    ask_directly(&lookup);
    question->then_query_sa = false;
    driver_step(&daemon->driver,
                &(struct ibway_event){.type = IBWAY_EVENT_LOOKUP, .lookup = &lookup});
}

void control_answer(struct control *control, const struct ibway_answer *answer)
{
    struct question *question = g_hash_table_lookup(control->questions, &answer->cookie);
    struct loop *loop = control->daemon->loop;

    g_return_if_fail(question);
    if (question->then_query_sa && answer->status == IBWAY_OK) {
        query_sa_between(control->daemon, question, &answer->path);
        return;
    }

    uint64_t took_ns = loop_now(loop) - question->asked_ns;

    clients_count_answer(control->daemon->clients, answer, took_ns);
    if (question->session) {
        json_t *reply = describe_answer(control->daemon, answer, took_ns);

        if (answer->cause == IBWAY_CAUSE_NO_ENDPOINT)
            describe_missing_source(reply, control->daemon,
                                    question->routed ? &question->source : NULL);
        json_object_set_new(reply, "id", json_integer(question->id));
        session_send(question->session, reply);
        question->session->waiting--;
        g_queue_unlink(&question->session->questions, &question->link);
        loop_defer(loop, &question->session->attend);
    }
    question->user->requests--;
    g_hash_table_remove(control->questions, &answer->cookie);
}

static json_t *do_cache(struct session *session, const json_t *request)
{
    struct ibway_addr target;

    if (!take_addr(request, "target", &target))
        return session_refusal("the request holds a bad address");
    /* A listing holds a copy of the cache, so each user gets one at a time. */
    if (!session->user->privileged && session->user->listings)
        return json_pack("{sssb}", "error", "the daemon is busy listing its cache", "again", true);

    session->listing = ibway_listing_new(target.type ? &target : NULL);
    session->entries_sent = 0;
    session->user->listings++;
    return NULL;
}

static void end_listing(struct session *session)
{
    if (session->listing)
        session->user->listings--;
    g_clear_pointer(&session->listing, ibway_listing_free);
}

void session_list_more(struct session *session)
{
    struct daemon *daemon = session->control->daemon;
    struct ibway_entry entry;

    if (ibway_listing_gather(session->listing, daemon->driver.resolver, loop_now(daemon->loop)))
        return;
    if (ibway_listing_next(session->listing, &entry)) {
        session_send(session, describe_entry(daemon, &entry));
        session->entries_sent++;
        return;
    }
    session_send(session, json_pack("{sI}", "entries", (json_int_t)session->entries_sent));
    end_listing(session);
}

static json_int_t count_cached(const struct daemon *daemon)
{
    struct ibway_endpoint_status endpoint;
    size_t count = 0;

    for (size_t i = 0; ibway_resolver_endpoint(daemon->driver.resolver, i, &endpoint); i++)
        count += endpoint.peers + endpoint.bindings;
    return (json_int_t)count;
}

static json_t *do_flush(struct session *session, const json_t *request)
{
    struct daemon *daemon = session->control->daemon;
    struct ibway_event event = {.type = IBWAY_EVENT_FLUSH};
    json_int_t before = count_cached(daemon);
    char text[IBWAY_ADDR_TEXT_SIZE];

    if (!take_addr(request, "target", &event.address.addr))
        return session_refusal("the request holds a bad address");
    log_notice("%s flushes %s", session->user->name,
               event.address.addr.type ? ibway_addr_format(&event.address.addr, text)
                                       : "the cache");
    driver_step(&daemon->driver, &event);
    return json_pack("{sI}", "flushed", MAX(before - count_cached(daemon), 0));
}

static void on_reloaded(struct reload_waiter *waiter, bool reloaded, const GPtrArray *report)
{
    struct session *session = IBWAY_OWNER(waiter, struct session, reload);
    json_t *problems = json_array();

    for (unsigned i = 0; i < report->len; i++) {
        g_autofree char *line = g_utf8_make_valid(report->pdata[i], -1);

        json_array_append_new(problems, json_string(line));
    }
    session_send(session, json_pack("{sbso}", "reloaded", reloaded, "problems", problems));
    session->waiting--;
    loop_defer(session->control->daemon->loop, &session->attend);
}

static json_t *do_reload(struct session *session, const json_t *request G_GNUC_UNUSED)
{
    session->reload.done = on_reloaded;
    session->waiting++;
    reload_request(session->control->daemon->reload, &session->reload);
    return NULL;
}

static json_t *do_record(struct session *session, const json_t *request)
{
    struct recorder *recorder = session->control->daemon->recorder;
    json_int_t max_size = json_integer_value(json_object_get(request, "max_size"));
    int fd = session->descriptor;

    if (json_is_true(json_object_get(request, "stop"))) {
        recorder_stop(recorder);
        return recorder_describe(recorder);
    }
    if (fd < 0 || max_size <= 0)
        return session_refusal("a recording needs a file and a size cap");
    session->descriptor = -1;

    const char *refusal = recorder_start(recorder, fd, (uint64_t)max_size);

    if (refusal)
        return session_refusal(refusal);
    log_notice("%s starts a recording", session->user->name);
    return recorder_describe(recorder);
}

static const struct command {
    const char *name;
    bool privileged;
    /* Returns the reply, or NULL if that comes later. */
    json_t *(*run)(struct session *session, const json_t *request);
} commands[] = {
    {"status", false, do_status}, {"resolve", false, do_resolve}, {"cache", false, do_cache},
    {"warm", true, do_resolve},   {"check", true, do_resolve},    {"flush", true, do_flush},
    {"reload", true, do_reload},  {"record", true, do_record},
};

static json_t *run_line(struct session *session, const char *line, size_t size)
{
    json_auto_t *request = json_loadb(line, size, 0, NULL);
    const char *name = json_string_value(json_object_get(request, "command"));

    for (size_t i = 0; name && i < G_N_ELEMENTS(commands); i++) {
        if (!g_str_equal(name, commands[i].name))
            continue;
        if (commands[i].privileged && !session->user->privileged)
            return json_pack("{ss+}", "error",
                             "permission denied: only root and the daemon's own user may ", name);
        return commands[i].run(session, request);
    }
    return session_refusal("the daemon does not know this command");
}

void session_run(struct session *session, const char *line, size_t size)
{
    json_t *reply = run_line(session, line, size);

    if (reply)
        session_send(session, reply);
}

void session_abandon(struct session *session)
{
    for (GList *link; (link = g_queue_pop_head_link(&session->questions));)
        IBWAY_OWNER(link, struct question, link)->session = NULL;
    reload_forget(&session->reload);
    end_listing(session);
}
