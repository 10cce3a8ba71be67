/* Follows a port's requests to the SA, its SM events and its neighbour entries. */
#include "sim/check/news.h"

/* A lookup waits for 500 ms before it gives the SA up, and some of that may pass in a queue. */
#define SILENCE_NS (250 * IBWAY_MS)
#define SLOW_NS (20 * IBWAY_MS)
/* A lost request is sent again within this time, and holds up its lookups until then. */
#define RESEND_NS (5 * IBWAY_SECOND)

enum { MOST_UNANSWERED = 256 };

struct question {
    uint32_t tid;
    uint64_t sent_ns;
};

struct neighbour {
    struct ibway_addr addr;
    uint16_t pkey;
    struct ibway_gid gid;
    uint64_t at_ns;
};

struct news {
    GArray *unanswered;  /* of struct question, oldest first */
    uint64_t unheard_ns; /* when the first request since the last response left, or IBWAY_NEVER */
    uint64_t unheard_before_ns; /* the same, before the last request */
    uint64_t slow_ns;           /* when a slow response last came */
    uint64_t unsent_ns;         /* when a request last could not be sent, plus one */
    uint64_t sm_ns;
    GHashTable *neighbours; /* NULL before the first */
};

struct news *news_new(void)
{
    struct news *news = g_new(struct news, 1);

    *news = (struct news){g_array_new(FALSE, FALSE, sizeof(struct question)), IBWAY_NEVER};
    return news;
}

void news_free(struct news *news)
{
    g_array_unref(news->unanswered);
    g_clear_pointer(&news->neighbours, g_hash_table_destroy);
    g_free(news);
}

static guint neighbour_hash(gconstpointer entry)
{
    return ibway_addr_hash(&((const struct neighbour *)entry)->addr);
}

static gboolean neighbour_equal(gconstpointer first, gconstpointer second)
{
    const struct neighbour *a = first, *b = second;

    return ibway_same_partition(a->pkey, b->pkey) && ibway_addr_equal(&a->addr, &b->addr);
}

static void on_neighbour(struct news *news, uint64_t now_ns, const struct ibway_event *event)
{
    struct neighbour entry = {event->neighbour.addr, event->neighbour.pkey, event->neighbour.gid,
                              now_ns};

    if (!news->neighbours)
        news->neighbours = g_hash_table_new_full(neighbour_hash, neighbour_equal, g_free, NULL);
    g_hash_table_add(news->neighbours, g_memdup2(&entry, sizeof entry));
}

static void on_response(struct news *news, uint64_t now_ns, const struct ibway_event *event)
{
    struct ibway_sa_header header;

    if (!ibway_sa_header_decode(&header, event->mad.bytes, event->mad.size))
        return;
    news->unheard_ns = IBWAY_NEVER;
    for (unsigned i = news->unanswered->len; i-- > 0;) {
        const struct question *question = &g_array_index(news->unanswered, struct question, i);

        if (question->tid != (uint32_t)header.tid)
            continue;
        if (now_ns - question->sent_ns > SLOW_NS)
            news->slow_ns = now_ns;
        g_array_remove_index(news->unanswered, i);
    }
}

/* The failure follows its request at once. The SA owes that request no answer. */
static void on_unsent(struct news *news, uint64_t now_ns)
{
    g_array_set_size(news->unanswered, news->unanswered->len - 1);
    news->unheard_ns = news->unheard_before_ns;
    news->unsent_ns = now_ns + 1;
}

void news_on_event(struct news *news, uint64_t now_ns, const struct ibway_event *event)
{
    if (event->type == IBWAY_EVENT_SA_RESPONSE)
        on_response(news, now_ns, event);
    else if (event->type == IBWAY_EVENT_SA_FAILED)
        on_unsent(news, now_ns);
    else if (event->type == IBWAY_EVENT_NEIGHBOUR && !event->neighbour.off_link)
        on_neighbour(news, now_ns, event);
    else if (event->type == IBWAY_EVENT_PORT && event->reading.info->active &&
             (event->reading.prompt == IBWAY_PROMPT_SM_CHANGE ||
              event->reading.prompt == IBWAY_PROMPT_REREGISTER))
        news->sm_ns = now_ns;
}

void news_on_action(struct news *news, uint64_t now_ns, const struct ibway_action *action)
{
    struct ibway_sa_header header;

    if (action->type != IBWAY_ACTION_SEND_SA ||
        !ibway_sa_header_decode(&header, action->sa.bytes, IBWAY_MAD_SIZE))
        return;

    struct question question = {(uint32_t)header.tid, now_ns};

    if (news->unanswered->len == MOST_UNANSWERED)
        g_array_remove_index(news->unanswered, 0);
    g_array_append_val(news->unanswered, question);
    news->unheard_before_ns = news->unheard_ns;
    news->unheard_ns = MIN(news->unheard_ns, now_ns);
}

bool news_sa_is_silent(const struct news *news, uint64_t issued_ns, uint64_t now_ns)
{
    for (unsigned i = 0; i < news->unanswered->len; i++) {
        uint64_t sent_ns = g_array_index(news->unanswered, struct question, i).sent_ns;

        if (sent_ns + SILENCE_NS <= now_ns && sent_ns + RESEND_NS >= issued_ns)
            return true;
    }
    return news->unsent_ns > issued_ns ||
           (news->unheard_ns != IBWAY_NEVER && news->unheard_ns + SILENCE_NS <= now_ns) ||
           (news->slow_ns > issued_ns && issued_ns + SILENCE_NS <= now_ns);
}

uint64_t news_of_sm_ns(const struct news *news)
{
    return news->sm_ns;
}

const struct ibway_gid *news_of_neighbour(const struct news *news, const struct ibway_addr *addr,
                                          uint16_t pkey, uint64_t *at_ns)
{
    const struct neighbour *entry =
        news->neighbours ? g_hash_table_lookup(news->neighbours, &(struct neighbour){*addr, pkey})
                         : NULL;

    if (!entry)
        return NULL;
    *at_ns = entry->at_ns;
    return &entry->gid;
}
