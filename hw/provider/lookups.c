/* Turns a lookup into a request of the client protocol, and a plug-in's reply into an answer. */
#include "hw/provider/lookups.h"

#include "engine/resolver/shares.h"
#include "hw/provider/threads.h"

/* ibacm tells a plug-in where the source and the target are in two spare bytes of the header. */
#define SOURCE_INDEX_AT 4
#define TARGET_INDEX_AT 5
/* A plug-in has its own timers, which should end a lookup before ours does. */
#define GRACE_NS IBWAY_SECOND

struct pending {
    uint64_t id;
    uint64_t cookie;
    uint32_t port;
    uint32_t owner;
    struct loop_timer deadline;
};

struct request {
    uint64_t id;
    const struct opened_address *source;
    bool query_sa;
    struct acm_message message;
};

struct reply {
    uint64_t id;
    struct ibway_answer answer;
};

static struct {
    const struct provider_link *link;
    GHashTable *pending; /* by id */
    struct shares shares;
    uint64_t last_id;
} lookups;

void provider_lookups_start(const struct provider_link *link)
{
    lookups.link = link;
    lookups.pending = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
}

static void answer(uint64_t cookie, uint32_t port, const struct ibway_answer *result)
{
    struct ibway_action action = {IBWAY_ACTION_ANSWER, port, .answer = *result};

    action.answer.cookie = cookie;
    action.answer.waited = true;
    lookups.link->perform(lookups.link->owner, &action);
}

static struct ibway_answer failure(enum ibway_cause cause)
{
    return (struct ibway_answer){.status = ibway_cause_info(cause)->status, .cause = cause};
}

/* A reply that comes late, or twice, finds nothing. */
static void finish(uint64_t id, struct ibway_answer result)
{
    g_autofree struct pending *pending = g_hash_table_lookup(lookups.pending, &id);

    if (!pending)
        return;
    g_hash_table_steal(lookups.pending, &id);
    ibway_shares_give_back(&lookups.shares, pending->owner);
    loop_timer_set(lookups.link->loop, &pending->deadline, IBWAY_NEVER);
    answer(pending->cookie, pending->port, &result);
}

static void on_reply(void *data)
{
    g_autofree struct reply *reply = data;

    finish(reply->id, reply->answer);
}

static void post_reply(uint64_t id, struct ibway_answer result)
{
    threads_post(THREAD_LOOP, on_reply,
                 g_memdup2(&(struct reply){id, result}, sizeof(struct reply)));
}

int acm_resolve_response(uint64_t id, const struct acm_message *reply)
{
    struct ibway_answer result = {0};
    uint64_t transaction;

    result.status =
        ibway_client_decode_reply(reply->bytes, sizeof reply->bytes, &transaction, &result.path);
    post_reply(id, result);
    return 0;
}

int acm_query_response(uint64_t id, const struct acm_message *reply)
{
    return acm_resolve_response(id, reply);
}

static void call_plug_in(void *data)
{
    g_autofree struct request *request = data;
    const struct opened_address *source = request->source;
    const struct acm_provider *provider = source->endpoint->port->provider;

    if (!source->open || (request->query_sa ? provider->query : provider->resolve)(
                             source->context, &request->message, request->id) != 0)
        post_reply(request->id, (struct ibway_answer){.status = IBWAY_NOT_CONNECTED});
}

static void on_deadline(struct loop_timer *timer)
{
    finish(IBWAY_OWNER(timer, struct pending, deadline)->id,
           (struct ibway_answer){.status = IBWAY_TIMED_OUT});
}

static uint64_t patience_ns(const struct ibway_port_info *port, const struct ibway_lookup *lookup)
{
    const struct ibway_resolver_options *options = &lookups.link->options;
    uint64_t try_ns =
        (uint64_t)options->timeout_ms * IBWAY_MS + ibway_timeout_ns(port->subnet_timeout);
    uint64_t whole_ns = (uint64_t)(options->retries + 1) * try_ns + GRACE_NS;

    return lookup->max_wait_ns ? MIN(lookup->max_wait_ns, whole_ns) : whole_ns;
}

static void encode(struct request *request, struct ibway_lookup lookup)
{
    const struct acm_address *source = &request->source->abi;

    ibway_addr_set(&lookup.source, source->type, source->bytes);
    /* Without both ends, the SA would work through the paths of the whole fabric. */
    if (lookup.flags & IBWAY_LOOKUP_QUERY_SA && !lookup.hint.slid &&
        ibway_gid_is_zero(&lookup.hint.sgid))
        lookup.hint.sgid = request->source->endpoint->port->info.gids[0];
    ibway_client_encode_lookup(&lookup, request->id, request->message.bytes);
    if (lookup.target.type == IBWAY_ADDR_NAME || ibway_addr_is_ip(&lookup.target)) {
        request->message.bytes[SOURCE_INDEX_AT] = 0;
        request->message.bytes[TARGET_INDEX_AT] = 1;
    } else {
        request->query_sa = lookup.flags & IBWAY_LOOKUP_QUERY_SA;
    }
}

static enum ibway_cause why_refuse(const struct ibway_lookup *lookup)
{
    size_t limit = (size_t)lookups.link->options.request_limit;
    size_t backlog = threads_backlog(THREAD_CALLS);

    if (!lookup->target.type && !lookup->hint.dlid && ibway_gid_is_zero(&lookup->hint.dgid))
        return IBWAY_CAUSE_BAD_REQUEST;
    /* A stuck plug-in leaves requests untaken after their deadlines, and those must not grow. */
    if (!ibway_shares_have_room(&lookups.shares, lookup->owner, limit) ||
        backlog >= lookups.shares.total + limit)
        return IBWAY_CAUSE_TOO_MANY_REQUESTS;
    return IBWAY_CAUSE_NONE;
}

void provider_look_up(struct opened_address *source, const struct ibway_lookup *lookup)
{
    const struct provider_link *link = lookups.link;
    const struct opened_port *port = source->endpoint->port;
    enum ibway_cause cause = why_refuse(lookup);

    if (cause) {
        struct ibway_answer refusal = failure(cause);

        answer(lookup->cookie, port->id, &refusal);
        return;
    }

    struct pending *pending = g_new(struct pending, 1);
    struct request *request = g_new(struct request, 1);

    *pending = (struct pending){
        ++lookups.last_id, lookup->cookie, port->id, lookup->owner, {.fire = on_deadline}};
    ibway_shares_take(&lookups.shares, lookup->owner);
    g_hash_table_insert(lookups.pending, &pending->id, pending);
    loop_timer_set(link->loop, &pending->deadline,
                   loop_now(link->loop) + patience_ns(&port->info, lookup));
    *request = (struct request){pending->id, source};
    encode(request, *lookup);
    threads_post(THREAD_CALLS, call_plug_in, request);
}

static gboolean is_on_port(void *id G_GNUC_UNUSED, void *pending, void *port)
{
    return ((const struct pending *)pending)->port == GPOINTER_TO_UINT(port);
}

bool provider_lookups_wait_on(uint32_t port)
{
    return g_hash_table_find(lookups.pending, is_on_port, GUINT_TO_POINTER(port));
}

void provider_lookups_fail(uint32_t port, enum ibway_cause cause)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    GHashTableIter each;
    struct pending *pending;

    g_hash_table_iter_init(&each, lookups.pending);
    while (g_hash_table_iter_next(&each, NULL, (void **)&pending))
        if (pending->port == port)
            g_array_append_val(ids, pending->id);
    for (unsigned i = 0; i < ids->len; i++)
        finish(g_array_index(ids, uint64_t, i), failure(cause));
}
