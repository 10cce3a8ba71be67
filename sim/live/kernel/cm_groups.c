/* A port stays in a group until the last id that joined it there has left. */
#include "sim/live/kernel/cm_groups.h"

#include "engine/base/bytes.h"
#include "sim/live/kernel/cm_addresses.h"
#include "sim/live/kernel/sa_client.h"
#include "sim/live/system.h"

#define FULL_MEMBER 0x1
#define SENDING_FULL_MEMBER 0x8
#define MEMBER_KEY (IBWAY_MEMBER_MGID | IBWAY_MEMBER_PORT_GID | IBWAY_MEMBER_JOIN_STATE)
#define TO_CREATE \
    (IBWAY_MEMBER_QKEY | IBWAY_MEMBER_PKEY | IBWAY_MEMBER_SL | IBWAY_MEMBER_FLOW_LABEL | \
     IBWAY_MEMBER_TRAFFIC_CLASS)

struct cm_group {
    struct cm_id *id;
    uint32_t number;
    uint64_t user_handle;
    uint32_t events_read;
    struct ibway_member member;
    struct sa_request *query;
    bool is_lost;
};

/* As IPoIB maps addresses, but the UDP port space has a signature of its own. */
static struct ibway_gid mgid_of(const struct cm_id *id, const union socket_address *address)
{
    struct ibway_addr group = address_host(address);
    bool is_ipv4 = address->family == AF_INET;
    struct ibway_gid mgid = {
        {0xff, 0x12, is_ipv4 ? 0x40 : 0x60, id->port_space == RDMA_PS_UDP ? 0x01 : 0x1b}};

    /* The SA chooses the MGID for a wildcard, and others then give that as an IPv6 address. */
    if (address_is_any(address))
        return (struct ibway_gid){{0}};
    if (address->family == AF_IB ||
        (!is_ipv4 && (ibway_get32(group.bytes) & 0xfff0ffff) == 0xff10a01b))
        return ibway_addr_gid(&group);
    ibway_put16(mgid.raw + 4, id->path.pkey | IBWAY_PKEY_FULL);
    if (is_ipv4)
        ibway_put32(mgid.raw + 12, ibway_get32(group.bytes) & 0x0fffffff);
    else
        memcpy(mgid.raw + 6, group.bytes + 6, 10);
    return mgid;
}

static struct cm_event *raise_for(struct cm_group *group, int error)
{
    struct cm_event *event =
        cm_raise(group->id, error ? CM_MULTICAST_ERROR : CM_MULTICAST_JOIN, -error);

    group->is_lost = error != 0;
    event->response.uid = group->user_handle;
    event->response.id = group->number;
    event->events_read = &group->events_read;
    return event;
}

static void on_joined(void *data, int error, const uint8_t *record)
{
    struct cm_group *group = data;
    struct rdma_ucm_ud_param *out = &raise_for(group, error)->response.param.ud;
    struct ibway_member joined;

    group->query = NULL;
    if (error)
        return;
    ibway_member_decode(&joined, record);
    group->member.mgid = joined.mgid;
    out->qp_num = IBWAY_MULTICAST_QPN;
    out->qkey = joined.qkey;
    out->ah_attr =
        cm_address_of(group->id, &(struct ibway_path){.dgid = joined.mgid,
                                                      .dlid = joined.mlid,
                                                      .flow_label = joined.flow_label,
                                                      .hop_limit = joined.hop_limit,
                                                      .traffic_class = joined.traffic_class,
                                                      .sl = joined.sl,
                                                      .rate = joined.rate});
}

int cm_join(const struct cm_command *command)
{
    const struct rdma_ucm_join_mcast *request = command->request;
    struct cm_id *id = command->id;
    union socket_address address;

    memcpy(&address, &request->addr, sizeof(address));
    if (!id->port || (id->state != ID_BOUND && id->state != ID_HAS_ADDRESS) ||
        id->qp_type != IBV_QPT_UD || !address_size(&address) ||
        request->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
        return EINVAL;

    struct cm_group *group = g_new(struct cm_group, 1);

    *group = (struct cm_group){
        .id = id,
        .number = ++cm_host(id)->live->kernel->last_id,
        .user_handle = request->uid,
        .member = {.mgid = mgid_of(id, &address),
                   .port_gid = id->path.sgid,
                   .qkey = id->qkey,
                   .pkey = id->path.pkey | IBWAY_PKEY_FULL,
                   .join_state = request->join_flags ? SENDING_FULL_MEMBER : FULL_MEMBER},
    };
    group->query = sa_change_membership(id->port, IBWAY_SA_SET, &group->member,
                                        MEMBER_KEY | TO_CREATE, on_joined, group);
    id->groups = g_slist_prepend(id->groups, group);
    ((struct rdma_ucm_create_id_resp *)command->response)->id = group->number;
    return 0;
}

/* The group of that number on the host, or for 0 any that has the same membership as `like`. */
static struct cm_group *find_group(const struct live_host *host, uint32_t number,
                                   const struct cm_group *like)
{
    const struct cm_id *id;
    GHashTableIter walk;

    g_hash_table_iter_init(&walk, host->cm_ids);
    while (g_hash_table_iter_next(&walk, NULL, (void **)&id))
        for (const GSList *item = id->groups; item; item = item->next) {
            struct cm_group *group = item->data;

            if (like ? id->port == like->id->port && !group->is_lost &&
                           group->member.join_state == like->member.join_state &&
                           ibway_gid_equal(&group->member.mgid, &like->member.mgid)
                     : group->number == number)
                return group;
        }
    return NULL;
}

static void leave(struct cm_group *group)
{
    struct cm_id *id = group->id;
    GQueue *events = &id->channel->events;

    id->groups = g_slist_remove(id->groups, group);
    g_clear_pointer(&group->query, sa_cancel);
    if (!group->is_lost && !find_group(cm_host(id), 0, group))
        sa_change_membership(id->port, IBWAY_SA_DELETE, &group->member, MEMBER_KEY, NULL, NULL);
    for (GList *link = events->head, *next; link; link = next) {
        next = link->next;
        if (((struct cm_event *)link->data)->events_read == &group->events_read) {
            g_free(link->data);
            g_queue_delete_link(events, link);
        }
    }
    g_free(group);
}

int cm_leave(const struct cm_command *command)
{
    const struct rdma_ucm_destroy_id *request = command->request;
    struct cm_group *group = find_group(command->channel->file.process->host, request->id, NULL);

    if (!group || group->id->channel != command->channel)
        return ENOENT;
    ((struct rdma_ucm_destroy_id_resp *)command->response)->events_reported = group->events_read;
    leave(group);
    return 0;
}

void cm_leave_all(struct cm_id *id)
{
    while (id->groups)
        leave(g_slist_nth_data(id->groups, 0));
}

void cm_lose_groups(struct cm_id *id)
{
    for (const GSList *item = id->groups; item; item = item->next) {
        struct cm_group *group = item->data;

        if (!group->query && !group->is_lost)
            raise_for(group, ENETRESET);
    }
}
