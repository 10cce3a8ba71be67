/* Serves ibwayctl's commands. Anyone may look; only root and our own user may change anything. */
#include "hw/daemon/control.h"

#include "hw/daemon/clients.h"
#include "hw/daemon/describe.h"
#include "hw/daemon/sockets.h"
#include "hw/daemon/users.h"
#include "hw/host/host.h"
#include "hw/loop/log.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_LINE 4096
#define MAX_UNSENT 65536
#define MAX_SESSIONS 48
#define MAX_SESSIONS_OF_A_USER 8
#define IDLE_NS IBWAY_MINUTE
/* Copying the cache holds up the clients, so others may use only this fraction of our time on it.
 */
#define LISTING_SHARE 20
#define MAX_LISTINGS 2

struct session {
    struct loop_watch watch;
    struct loop_timer idle;
    struct loop_task attend;
    struct control *control;
    struct user *user;
    GString *input;
    GString *output;
    unsigned waiting;
    bool ended;
    struct ibway_entry *entries; /* of a listing that is being sent */
    size_t entry_count;
    size_t entries_sent;
};

struct question {
    uint64_t cookie;
    struct session *session; /* NULL once it has gone */
    struct user *user;
    json_int_t id;
    uint64_t asked_ns;
    bool routed; /* the routing table was asked for the source */
    struct ibway_addr source;
};

struct control {
    struct daemon *daemon;
    GHashTable *sessions;
    GHashTable *questions; /* by cookie */
    uint64_t cookies;
    unsigned listings;
    uint64_t next_listing_ns;
};

static int append_output(const char *text, size_t size, void *output)
{
    g_string_append_len(output, text, (gssize)size);
    return 0;
}

static void send_json(struct session *session, json_t *value)
{
    json_dump_callback(value, append_output, session->output, JSON_COMPACT);
    g_string_append_c(session->output, '\n');
    json_decref(value);
}

static json_t *refusal(const char *message)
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

static json_t *do_status(struct session *session, const json_t *request G_GNUC_UNUSED)
{
    return describe_daemon(session->control->daemon);
}

static json_t *do_resolve(struct session *session, const json_t *request)
{
    struct control *control = session->control;
    struct daemon *daemon = control->daemon;
    struct ibway_lookup lookup = {.cookie = CONTROL_COOKIE | ++control->cookies};
    struct question question = {lookup.cookie, session, session->user,
                                json_integer_value(json_object_get(request, "id")),
                                loop_now(daemon->loop)};
    enum ibway_cause cause = IBWAY_CAUSE_NONE;

    if (!take_addr(request, "target", &lookup.target) || !lookup.target.type ||
        !take_addr(request, "source", &lookup.source))
        return refusal("the request holds a bad address");
    lookup.hint.pkey = (uint16_t)json_integer_value(json_object_get(request, "pkey"));

    /* The source is the one that a program on this host would get. */
    question.routed = !lookup.source.type && !lookup.hint.pkey && ibway_addr_is_ip(&lookup.target);
    if (question.routed && !host_select_source(daemon->host, &lookup.target, &lookup.source))
        cause = IBWAY_CAUSE_NO_ENDPOINT;
    else
        question.source = lookup.source;
    if (user_load(session->user, question.asked_ns) >=
            (uint32_t)daemon->settings.options.user_request_limit &&
        ibway_resolver_state(daemon->resolver, question.asked_ns, &lookup) != IBWAY_STATE_READY)
        cause = IBWAY_CAUSE_TOO_MANY_REQUESTS;

    struct question *kept = g_memdup2(&question, sizeof question);

    g_hash_table_insert(control->questions, &kept->cookie, kept);
    session->waiting++;
    session->user->requests++;
    if (cause == IBWAY_CAUSE_NONE) {
        daemon_step(daemon, &(struct ibway_event){.type = IBWAY_EVENT_LOOKUP, .lookup = &lookup});
        return NULL;
    }
    clients_count_rejection(daemon->clients, cause);
    control_answer(control, &(struct ibway_answer){.cookie = lookup.cookie,
                                                   .status = ibway_cause_info(cause)->status,
                                                   .cause = cause});
    return NULL;
}

void control_answer(struct control *control, const struct ibway_answer *answer)
{
    struct question *question = g_hash_table_lookup(control->questions, &answer->cookie);
    struct loop *loop = control->daemon->loop;

    g_return_if_fail(question);

    uint64_t took_ns = loop_now(loop) - question->asked_ns;

    clients_count_answer(control->daemon->clients, answer, took_ns);
    if (question->session) {
        json_t *reply = describe_answer(control->daemon, answer, took_ns);

        if (answer->cause == IBWAY_CAUSE_NO_ENDPOINT)
            describe_missing_source(reply, control->daemon,
                                    question->routed ? &question->source : NULL);
        json_object_set_new(reply, "id", json_integer(question->id));
        send_json(question->session, reply);
        question->session->waiting--;
        loop_defer(loop, &question->session->attend);
    }
    question->user->requests--;
    g_hash_table_remove(control->questions, &answer->cookie);
}

static json_t *do_cache(struct session *session, const json_t *request)
{
    struct control *control = session->control;
    struct loop *loop = control->daemon->loop;
    uint64_t began_ns = loop_refresh_now(loop);
    struct ibway_addr target;

    if (!take_addr(request, "target", &target))
        return refusal("the request holds a bad address");
    if (!session->user->privileged &&
        (control->listings >= MAX_LISTINGS || began_ns < control->next_listing_ns))
        return json_pack("{sssb}", "error", "the daemon is busy listing its cache", "again", true);

    session->entry_count = ibway_resolver_entries(control->daemon->resolver, began_ns,
                                                  target.type ? &target : NULL, &session->entries);
    session->entries_sent = 0;
    control->next_listing_ns = began_ns + (loop_refresh_now(loop) - began_ns) * LISTING_SHARE;
    if (session->entry_count > 0) {
        control->listings++;
        return NULL;
    }
    g_clear_pointer(&session->entries, free);
    return json_pack("{si}", "entries", 0);
}

static void end_listing(struct session *session)
{
    if (session->entries)
        session->control->listings--;
    g_clear_pointer(&session->entries, free);
}

static void list_more(struct session *session)
{
    if (session->entries_sent < session->entry_count) {
        send_json(session, describe_entry(session->control->daemon,
                                          &session->entries[session->entries_sent++]));
        return;
    }
    send_json(session, json_pack("{sI}", "entries", (json_int_t)session->entry_count));
    end_listing(session);
}

static json_int_t count_cached(const struct daemon *daemon)
{
    struct ibway_endpoint_status endpoint;
    size_t count = 0;

    for (size_t i = 0; ibway_resolver_endpoint(daemon->resolver, i, &endpoint); i++)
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
        return refusal("the request holds a bad address");
    log_notice("%s flushes %s", session->user->name,
               event.address.addr.type ? ibway_addr_format(&event.address.addr, text)
                                       : "the cache");
    daemon_step(daemon, &event);
    return json_pack("{sI}", "flushed", MAX(before - count_cached(daemon), 0));
}

static json_t *do_reload(struct session *session, const json_t *request G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) report = g_ptr_array_new_with_free_func(g_free);
    bool reloaded = daemon_reload(session->control->daemon, report);
    json_t *problems = json_array();

    for (unsigned i = 0; i < report->len; i++) {
        g_autofree char *line = g_utf8_make_valid(report->pdata[i], -1);

        json_array_append_new(problems, json_string(line));
    }
    return json_pack("{sbso}", "reloaded", reloaded, "problems", problems);
}

static const struct command {
    const char *name;
    bool privileged;
    /* Returns the reply, or NULL if that comes later. */
    json_t *(*run)(struct session *session, const json_t *request);
} commands[] = {
    {"status", false, do_status}, {"resolve", false, do_resolve}, {"cache", false, do_cache},
    {"warm", true, do_resolve},   {"flush", true, do_flush},      {"reload", true, do_reload},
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
    return refusal("the daemon does not know this command");
}

/* Returns whether there was anything to do. */
static bool serve_one(struct session *session)
{
    const char *end = memchr(session->input->str, '\n', session->input->len);

    if (session->entries) {
        list_more(session);
        return true;
    }
    if (!end || session->waiting >= CONTROL_MAX_WAITING)
        return false;

    json_t *reply = run_line(session, session->input->str, (size_t)(end - session->input->str));

    g_string_erase(session->input, 0, end + 1 - session->input->str);
    if (reply)
        send_json(session, reply);
    return true;
}

static bool send_output(struct session *session)
{
    GString *output = session->output;
    ssize_t sent =
        output->len ? send(session->watch.fd, output->str, output->len, MSG_NOSIGNAL) : 0;

    if (sent > 0)
        g_string_erase(output, 0, sent);
    return sent >= 0 || errno == EAGAIN;
}

static void close_session(struct session *session)
{
    g_hash_table_remove(session->control->sessions, session);
}

/* Each turn does a bounded amount, and asks for EPOLLOUT to be called again for the rest. */
static void attend(struct session *session)
{
    struct loop *loop = session->control->daemon->loop;
    bool more = true;

    while (session->output->len < MAX_UNSENT && (more = serve_one(session)))
        continue;

    bool has_line = memchr(session->input->str, '\n', session->input->len);
    bool too_long = !has_line && session->input->len > MAX_LINE;

    if (!send_output(session) || too_long ||
        (session->ended && !more && !session->waiting && !session->output->len)) {
        close_session(session);
        return;
    }
    if (more || session->output->len)
        loop_watch_change(loop, &session->watch, EPOLLOUT);
    else
        loop_watch_change(loop, &session->watch, session->ended || has_line ? 0 : EPOLLIN);
    loop_timer_set(loop, &session->idle, session->waiting ? IBWAY_NEVER : loop_now(loop) + IDLE_NS);
}

static void on_ready(struct loop_watch *watch, uint32_t events)
{
    struct session *session = IBWAY_OWNER(watch, struct session, watch);
    char piece[MAX_LINE];

    if (events & EPOLLIN) {
        ssize_t size = recv(watch->fd, piece, sizeof piece, 0);

        if (size > 0)
            g_string_append_len(session->input, piece, size);
        else if (size == 0 || errno != EAGAIN)
            session->ended = true;
    } else if (events & (EPOLLHUP | EPOLLERR)) {
        close_session(session);
        return;
    }
    attend(session);
}

static void on_deferred(struct loop_task *task)
{
    attend(IBWAY_OWNER(task, struct session, attend));
}

static void on_idle(struct loop_timer *timer)
{
    close_session(IBWAY_OWNER(timer, struct session, idle));
}

static void orphan(void *cookie G_GNUC_UNUSED, void *value, void *session)
{
    struct question *question = value;

    if (question->session == session)
        question->session = NULL;
}

static void free_session(void *data)
{
    struct session *session = data;
    struct loop *loop = session->control->daemon->loop;

    send_output(session);
    if (session->waiting)
        g_hash_table_foreach(session->control->questions, orphan, session);
    end_listing(session);
    loop_cancel(&session->attend);
    loop_timer_set(loop, &session->idle, IBWAY_NEVER);
    loop_watch_remove(loop, &session->watch);
    close(session->watch.fd);
    session->user->controls--;
    g_string_free(session->input, TRUE);
    g_string_free(session->output, TRUE);
    g_free(session);
}

void control_accept(void *context, int fd)
{
    struct control *control = context;
    struct loop *loop = control->daemon->loop;
    struct session *session = g_new(struct session, 1);
    struct user *user = users_identify(control->daemon->users, fd, loop_now(loop));
    bool crowded = g_hash_table_size(control->sessions) >= MAX_SESSIONS ||
                   user->controls >= MAX_SESSIONS_OF_A_USER;

    *session = (struct session){.watch = {.ready = on_ready, .fd = fd},
                                .idle.fire = on_idle,
                                .attend.run = on_deferred,
                                .control = control,
                                .user = user,
                                .input = g_string_new(NULL),
                                .output = g_string_new(NULL)};
    user->controls++;
    g_hash_table_add(control->sessions, session);
    if ((crowded && !user->privileged) || !loop_watch_add(loop, &session->watch, fd, EPOLLIN)) {
        log_warning("refusing ibwayctl for %s: too many are connected", user->name);
        send_json(session, refusal("too many ibwayctl commands are running"));
        close_session(session);
        return;
    }
    loop_timer_set(loop, &session->idle, loop_now(loop) + IDLE_NS);
}

struct control *control_new(struct daemon *daemon)
{
    struct control *control = g_new0(struct control, 1);

    control->daemon = daemon;
    control->sessions = g_hash_table_new_full(NULL, NULL, free_session, NULL);
    control->questions = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    return control;
}

void control_free(struct control *control)
{
    g_hash_table_unref(control->sessions);
    g_hash_table_unref(control->questions);
    g_free(control);
}

size_t control_waiting(const struct control *control)
{
    return g_hash_table_size(control->questions);
}
