/* Packets from other hosts: overhearing them, and answering those that ask for us. */
#include "engine/resolver/state.h"

/* Past this the oldest asker has long since asked again. */
enum { MAX_QUEUED_RESPONSES = 16384 };

struct response {
    uint64_t tid;
    struct ibway_route to;
    uint8_t group;
};

void respond_queue(struct endpoint *ep, uint64_t tid, uint8_t group, const struct ibway_route *to)
{
    struct response response = {tid, *to, group};

    if (!ep->qpn || ep->responses.length >= MAX_QUEUED_RESPONSES)
        return;
    if (ep->responses_in_flight >= (uint32_t)ep->resolver->options.send_depth)
        probe(ep->resolver, PROBE_RESPONSE_QUEUED);
    g_queue_push_tail(&ep->responses, g_memdup2(&response, sizeof(response)));
    ep->resolver->may_send = true;
}

void respond_send(struct endpoint *ep)
{
    while (ep->responses.length &&
           ep->responses_in_flight < (uint32_t)ep->resolver->options.send_depth) {
        struct response *response = g_queue_pop_head(&ep->responses);
        struct ibway_acm_message message = {
            .response = true,
            .tid = response->tid,
            .group_count = 1,
            .groups[0] = ep->groups[MIN(response->group, ep->group_count) - 1].record.mgid,
        };
        struct ibway_action *action =
            resolver_emit(ep->resolver, IBWAY_ACTION_SEND, ep->port->id, ep->qp);

        action->send.token = RESPONSE_TOKEN;
        action->send.to = response->to;
        ibway_acm_encode(&message, action->send.bytes);
        ep->responses_in_flight++;
        tally(ep, IBWAY_COUNTER_RESPONSES);
        g_free(response);
    }
}

static void answer(struct endpoint *ep, const struct ibway_acm_message *request,
                   const struct origin *from, uint8_t sl)
{
    uint8_t group = group_best_shared(ep, request, true);

    if (!group)
        return;
    if (ep->resolver->options.reply_route == IBWAY_REPLY_SA && port_has_sa(ep->port)) {
        lookup_start_reply(ep, from, request->tid, group);
        return;
    }

    struct ibway_route to = group_route(ep, &from->gid, from->lid, from->qpn);

    to.sl = sl;
    respond_queue(ep, request->tid, group, &to);
}

/* A sender that goes by a GID other than its port's is not that port's daemon. */
static bool is_visitor(const struct ibway_acm_message *request, const struct origin *from)
{
    struct ibway_addr sender = ibway_addr_of_gid(&from->gid);

    return request->source.type == IBWAY_ADDR_GID && !ibway_addr_equal(&request->source, &sender);
}

static void on_request(struct endpoint *ep, const struct ibway_acm_message *request,
                       const struct origin *from, const struct ibway_packet *packet)
{
    bool announced = ibway_addr_equal(&request->target, &request->source);
    bool own_port = port_has_gid(ep->port, &from->gid);

    /* A sender hears its own multicasts. Another program on our port is answered, not cached. */
    if (own_port && from->qpn == ep->qpn)
        return;
    if (!own_port && from->group && !is_visitor(request, from)) {
        if (query_find(ep, QUERY_ADDRESS, &request->source, NULL))
            probe(ep->resolver, PROBE_OVERHEARD_ENDS_QUERY);
        learn_from_packet(ep, from, &request->source, announced);
    }
    /* One that is delivered late is only a copy: its owner got it on time. */
    if (!announced && !packet->age_ns && endpoint_owns(ep, &request->target))
        answer(ep, request, from, packet->sl);
}

static bool has_sender(const struct endpoint *ep, const struct ibway_packet *packet)
{
    return packet->qpn > 0 && packet->qpn < IBWAY_MULTICAST_QPN &&
           !ibway_gid_is_zero(&packet->sgid) &&
           (ep->port->info.ethernet || (packet->slid && packet->slid <= IBWAY_MAX_UNICAST_LID));
}

void respond_on_packet(struct endpoint *ep, const struct ibway_packet *packet)
{
    struct ibway_acm_message message;

    if (!ibway_acm_decode(&message, packet->bytes, packet->size) || !has_sender(ep, packet)) {
        tally(ep, IBWAY_COUNTER_MALFORMED);
        return;
    }

    struct origin from = {
        .gid = packet->sgid,
        .heard_ns = time_now(ep) - MIN(packet->age_ns, time_now(ep)),
        .qpn = packet->qpn,
        .lid = ep->port->info.ethernet ? 0 : packet->slid,
        .group = group_best_shared(ep, &message, false),
    };

    if (message.response)
        address_on_response(ep, &message, &from);
    else
        on_request(ep, &message, &from, packet);
}
