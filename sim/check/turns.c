/* Keeps a log of a daemon's questions, and follows each lone lookup that meets a flood. */
#include "sim/check/turns.h"

#include "engine/wire/acm.h"

/* Other users together must have this many lookups waiting before anything can be seen. */
#define SMALLEST_FLOOD 16
/* What each other user may send first, and the daemon for itself: its turn, and some resends. */
#define QUESTIONS_A_USER 4
/* After this a lookup may have moved to another partition or subnet, and joined a queue there. */
#define PATIENCE_NS (200 * IBWAY_MS)
#define TO_THE_SA 0
#define NOT_YET UINT64_MAX

/* An address request on a queue pair, or a path query. */
struct question {
    uint64_t sent_ns;
    uint32_t port;
    uint32_t qp; /* or TO_THE_SA */
    struct ibway_addr about;
};

/* The only lookup of its user, for a target that nobody else was asking about. */
struct lone_lookup {
    uint64_t cookie;
    struct ibway_addr target;
    struct ibway_addr gid; /* of the target's owner */
    uint64_t since;        /* the number of the first question that can have overtaken it */
    uint64_t path_since;   /* the same for its path, which must wait until its GID is known */
    uint64_t began_ns;
    bool address_asked;
};

struct turns {
    struct checker *checker;
    const struct watched_host *daemon;
    GHashTable *waiting; /* how many lookups, by user */
    GHashTable *sought;  /* the port that each waiting lookup is for, by cookie */
    uint64_t total;
    GQueue questions; /* oldest first, back to the longest deadline */
    uint64_t asked;
    GArray *lone;
};

struct turns *turns_new(struct checker *checker, const struct watched_host *daemon)
{
    if (!checker->journal->scenario->has_users)
        return NULL;

    struct turns *turns = g_new(struct turns, 1);

    *turns =
        (struct turns){checker, daemon, g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL),
                       .lone = g_array_new(false, false, sizeof(struct lone_lookup))};
    return turns;
}

void turns_free(struct turns *turns)
{
    if (!turns)
        return;
    g_hash_table_unref(turns->waiting);
    g_hash_table_unref(turns->sought);
    g_queue_clear_full(&turns->questions, g_free);
    g_array_unref(turns->lone);
    g_free(turns);
}

/* Returns how many the user has waiting after the change. */
static size_t count_waiting(struct turns *turns, uint32_t user, int change)
{
    void *key = GUINT_TO_POINTER(user);
    size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(turns->waiting, key)) + (size_t)change;

    g_hash_table_insert(turns->waiting, key, GSIZE_TO_POINTER(count));
    turns->total += (uint64_t)change;
    return count;
}

/* The next question about it may then be a resend, which comes in its own time. */
static bool was_asked_about(const struct turns *turns, const struct lone_lookup *lone)
{
    for (const GList *item = turns->questions.head; item; item = item->next) {
        const struct ibway_addr *about = &((const struct question *)item->data)->about;

        if (ibway_addr_equal(about, &lone->target) || ibway_addr_equal(about, &lone->gid))
            return true;
    }
    return false;
}

static gboolean is_for_port(void *cookie G_GNUC_UNUSED, void *port, void *wanted)
{
    return port == wanted;
}

static void on_lookup(struct turns *turns, const struct ibway_lookup *lookup)
{
    const struct fabric_port *owner = fabric_owner(turns->checker->fabric, &lookup->target);
    struct lone_lookup lone = {lookup->cookie, lookup->target, .since = turns->asked,
                               .path_since = turns->asked, .began_ns = checker_now(turns->checker)};
    bool alone = count_waiting(turns, lookup->owner, 1) == 1;

    if (!owner)
        return;
    lone.gid = ibway_addr_of_gid(&owner->gid);
    /* The next question about that port could be either lookup's. */
    for (guint i = turns->lone->len; i-- > 0;)
        if (ibway_addr_equal(&g_array_index(turns->lone, struct lone_lookup, i).gid, &lone.gid))
            g_array_remove_index(turns->lone, i);
    /* Where a site limits the rate of checks, they wait for that as well as for their turn. */
    bool follows = alone && turns->total > SMALLEST_FLOOD &&
                   turns->daemon->options.verify_rate == turns->checker->defaults.verify_rate;

    /* With an earlier lookup for that port, only a path query by GID is surely this one's too. */
    if (follows && g_hash_table_find(turns->sought, is_for_port, (void *)owner)) {
        follows = lookup->target.type == IBWAY_ADDR_GID;
        lone.address_asked = true;
    }
    if (follows && !was_asked_about(turns, &lone))
        g_array_append_val(turns->lone, lone);
    g_hash_table_insert(turns->sought, GSIZE_TO_POINTER(lookup->cookie), (void *)owner);
}

void turns_on_event(struct turns *turns, const struct ibway_event *event)
{
    if (!turns)
        return;
    if (event->type == IBWAY_EVENT_LOOKUP)
        on_lookup(turns, event->lookup);
    /* These start lookups afresh. */
    if (event->type == IBWAY_EVENT_PORT || event->type == IBWAY_EVENT_OPTIONS ||
        event->type == IBWAY_EVENT_FLUSH || event->type == IBWAY_EVENT_PRELOAD_ADDRESS)
        g_array_set_size(turns->lone, 0);
    if (event->type != IBWAY_EVENT_PACKET && event->type != IBWAY_EVENT_NEIGHBOUR)
        return;

    struct ibway_addr heard = ibway_addr_of_gid(
        event->type == IBWAY_EVENT_PACKET ? &event->packet.sgid : &event->neighbour.gid);

    for (guint i = 0; i < turns->lone->len; i++) {
        struct lone_lookup *lone = &g_array_index(turns->lone, struct lone_lookup, i);

        if (lone->target.type != IBWAY_ADDR_GID && ibway_addr_equal(&heard, &lone->gid))
            lone->path_since = turns->asked;
    }
}

static void check_overtaking(struct turns *turns, const struct lone_lookup *lone,
                             const struct question *own)
{
    uint64_t later = turns->asked - (own->qp == TO_THE_SA ? lone->path_since : lone->since);
    unsigned ahead = 0;
    bool was_in_that_queue = own->qp == TO_THE_SA;
    char target[IBWAY_ADDR_TEXT_SIZE], time[DURATION_TEXT_SIZE];

    for (const GList *item = turns->questions.tail; item && later--; item = item->prev) {
        const struct question *other = item->data;

        if (other->port != own->port || other->qp != own->qp)
            continue;
        ahead++;
        was_in_that_queue |= other->sent_ns < lone->began_ns + PATIENCE_NS / 2;
    }
    if (was_in_that_queue && ahead > QUESTIONS_A_USER * g_hash_table_size(turns->waiting))
        journal_fail(turns->checker->journal, 0, "turns",
                     "at %s, %s has sent %u other %s before that of a user's only lookup, for %s",
                     duration_text(own->sent_ns, time), turns->daemon->host->name, ahead,
                     own->qp == TO_THE_SA ? "path queries" : "address requests",
                     ibway_addr_format(&lone->target, target));
}

/* Returns whether the lookup has more to show. One sent to the peer alone is a check of old news.
 */
static bool follow(struct turns *turns, struct lone_lookup *lone, const struct question *question,
                   bool multicast)
{
    bool is_path = question->qp == TO_THE_SA;

    if (!is_path && !multicast)
        return false;
    if (!ibway_addr_equal(&question->about, is_path ? &lone->gid : &lone->target) ||
        (!is_path && lone->address_asked))
        return true;
    /* While its address is still unanswered, a path query is for an audit or an earlier lookup. */
    if (!is_path || lone->path_since != NOT_YET)
        check_overtaking(turns, lone, question);
    lone->address_asked = true;
    lone->path_since = NOT_YET;
    return !is_path;
}

static bool read_question(const struct ibway_action *action, struct question *question)
{
    struct ibway_acm_message message;
    struct ibway_sa_header header;
    struct ibway_path path;

    if (action->type == IBWAY_ACTION_SEND &&
        ibway_acm_decode(&message, action->send.bytes, IBWAY_MAD_SIZE)) {
        question->qp = action->qp;
        question->about = message.target;
        return !message.response && !ibway_addr_equal(&message.source, &message.target);
    }
    if (action->type != IBWAY_ACTION_SEND_SA ||
        !ibway_sa_header_decode(&header, action->sa.bytes, IBWAY_MAD_SIZE))
        return false;
    ibway_path_decode(&path, action->sa.bytes + IBWAY_SA_HEADER_SIZE);
    question->qp = TO_THE_SA;
    question->about = ibway_addr_of_gid(&path.dgid);
    return header.attribute == IBWAY_SA_PATH;
}

void turns_on_action(struct turns *turns, const struct ibway_action *action)
{
    struct question question = {.port = action->port};

    if (!turns || !read_question(action, &question))
        return;
    question.sent_ns = checker_now(turns->checker);

    bool multicast = question.qp != TO_THE_SA && action->send.to.qpn == IBWAY_MULTICAST_QPN;

    for (guint i = turns->lone->len; i-- > 0;)
        if (!follow(turns, &g_array_index(turns->lone, struct lone_lookup, i), &question,
                    multicast))
            g_array_remove_index(turns->lone, i);
    for (const struct question *oldest;
         (oldest = g_queue_peek_head(&turns->questions)) &&
         question.sent_ns - oldest->sent_ns > turns->daemon->longest_deadline_ns;)
        g_free(g_queue_pop_head(&turns->questions));
    g_queue_push_tail(&turns->questions, g_memdup2(&question, sizeof question));
    turns->asked++;
}

void turns_on_answer(struct turns *turns, const struct request *request,
                     const struct ibway_answer *answer)
{
    if (!turns)
        return;

    uint32_t user = request_owner(turns->checker->journal, request);

    g_hash_table_remove(turns->sought, GSIZE_TO_POINTER(answer->cookie));
    if (!count_waiting(turns, user, -1) && answer->cause == IBWAY_CAUSE_TOO_MANY_REQUESTS)
        fail_answer(turns->checker, request, "turns",
                    "is that there is no room, though its user has no other lookup");
    for (guint i = turns->lone->len; i-- > 0;)
        if (g_array_index(turns->lone, struct lone_lookup, i).cookie == answer->cookie)
            g_array_remove_index(turns->lone, i);
}
