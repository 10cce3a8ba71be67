/* The entry points of the host's side. */
#include "hw/host/internal.h"

struct host *host_new(struct loop *loop,
                      void (*deliver)(void *context, const struct ibway_event *event),
                      void *context, GError **error)
{
    struct host *host = g_new0(struct host, 1);

    host->loop = loop;
    host->deliver = deliver;
    host->context = context;
    if (!changes_open(host, error)) {
        changes_close(host);
        g_free(host);
        return NULL;
    }
    addresses_init(host);
    probes_init(host);
    return host;
}

void host_free(struct host *host)
{
    if (!host)
        return;
    kernel_close(host);
    probes_clear(host);
    addresses_clear(host);
    routes_forget(host);
    changes_close(host);
    g_free(host);
}

void host_observe(struct host *host, const struct ibway_event *event)
{
    addresses_observe(host, event);
    /* Opening many adapters can take longer than the kernel waits. */
    if (host->starting)
        kernel_read(host);
}

bool host_perform(struct host *host, const struct ibway_action *action)
{
    if (action->type == IBWAY_ACTION_FIND_NEIGHBOUR)
        probes_start(host, action);
    else if (action->type == IBWAY_ACTION_ANSWER && action->answer.cookie & HOST_KERNEL_COOKIE)
        kernel_answer(host, &action->answer);
    else
        return false;
    return true;
}

static bool is_ethernet_gid(const struct host *host, const struct ibway_gid *wanted)
{
    foreach(struct host_port, port, host->ports) {
        foreach(struct ibway_gid, gid, port->gids) {
            if (port->ethernet && ibway_gid_equal(gid, wanted))
                return true;
        }
    }
    return false;
}

static bool may_leave_by_ethernet(const struct host *host, const struct ibway_lookup *lookup)
{
    if (lookup->source.type == IBWAY_ADDR_NONE)
        return ibway_gid_is_zero(&lookup->hint.sgid) ? !lookup->hint.slid
                                                     : is_ethernet_gid(host, &lookup->hint.sgid);
    foreach(struct served_address, served, host->served) {
        if (served->ethernet && ibway_addr_equal(&served->addr, &lookup->source))
            return true;
    }
    return false;
}

bool host_must_fall_back(const struct host *host, const struct ibway_lookup *lookup)
{
    /* librdmacm asks by neither name nor QUERY_SA. */
    if (!host->ethernet_port_count || lookup->target.type == IBWAY_ADDR_NAME ||
        lookup->source.type == IBWAY_ADDR_NAME || lookup->flags & IBWAY_LOOKUP_QUERY_SA)
        return false;
    return may_leave_by_ethernet(host, lookup);
}

const struct host_counters *host_counters(const struct host *host)
{
    return &host->counters;
}
