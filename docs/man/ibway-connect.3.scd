ibway-connect(3)

# NAME

ibway-connect - connect RDMA queue pairs, with a connection manager in user space

# SYNOPSIS

```
#include <ibway/agent.h>

struct ibway_agent *ibway_agent_open(
    const struct ibway_agent_config *config,
    char error[IBWAY_AGENT_ERROR_SIZE]);
void ibway_agent_close(struct ibway_agent *agent);
struct ibv_context *ibway_agent_verbs(const struct ibway_agent *agent);
const char *ibway_agent_address(const struct ibway_agent *agent);
bool ibway_agent_ends(
    const struct ibway_agent *agent, const char *address,
    struct ibway_gid *local, struct ibway_gid *peer);
int ibway_agent_fd(const struct ibway_agent *agent);
bool ibway_agent_event(
    struct ibway_agent *agent, struct ibway_connection_event *event);
const struct ibway_cm_status *ibway_agent_inspect(
    const struct ibway_agent *agent);
enum ibway_cm_error ibway_agent_listen(
    struct ibway_agent *agent, const struct ibway_service *service,
    ibway_handle *service_point);
enum ibway_cm_error ibway_agent_unlisten(
    struct ibway_agent *agent, ibway_handle service_point);
enum ibway_cm_error ibway_agent_attach(
    struct ibway_agent *agent, struct ibv_qp *qp,
    const struct ibway_cm_qp *offer, uint64_t context,
    ibway_handle *endpoint);
enum ibway_cm_error ibway_agent_detach(
    struct ibway_agent *agent, ibway_handle endpoint);
enum ibway_cm_error ibway_agent_connect(
    struct ibway_agent *agent, ibway_handle endpoint,
    const char *address, const struct ibway_connect *connect);
enum ibway_cm_error ibway_agent_accept(
    struct ibway_agent *agent, ibway_handle request,
    ibway_handle endpoint, struct ibway_data data);
enum ibway_cm_error ibway_agent_reject(
    struct ibway_agent *agent, ibway_handle request,
    struct ibway_data data);
enum ibway_cm_error ibway_agent_hand_off(
    struct ibway_agent *agent, ibway_handle request,
    uint64_t service_id);
enum ibway_cm_error ibway_agent_first_data(
    struct ibway_agent *agent, ibway_handle endpoint);
enum ibway_cm_error ibway_agent_load_path(
    struct ibway_agent *agent, ibway_handle endpoint,
    const struct ibway_path *path);
enum ibway_cm_error ibway_agent_disconnect(
    struct ibway_agent *agent, ibway_handle endpoint,
    enum ibway_disconnect_mode mode);
enum ibway_cm_error ibway_agent_reuse(
    struct ibway_agent *agent, ibway_handle endpoint);
const char *ibway_connection_event_name(
    enum ibway_connection_event_type type);
const char *ibway_connection_event_cause(
    const struct ibway_connection_event *event);
const char *ibway_cm_error_text(enum ibway_cm_error error);
```

Compile and link with *pkg-config --cflags --libs ibway-connect*.

# DESCRIPTION

An _agent_ connects RC queue pairs on one port. It speaks the InfiniBand CM
protocol itself, starts no thread, and works only inside its calls. Poll the
descriptor from *ibway_agent_fd*(), and when it is readable call
*ibway_agent_event*() until that returns false. Keep doing so for as long as
there are connections. One thread may use an agent at a time.

You create the queue pairs, on the context from *ibway_agent_verbs*(). The
agent moves them through INIT, RTR and RTS, and into the error state when the
connection ends. It reads that context's asynchronous events.

# TRANSPORTS

*IBWAY_TRANSPORT_UD*
	The default. Messages travel on a UD queue pair of the agent's own. It
	needs no privilege and works beside the kernel's CM. Its peers are other
	agents.

*IBWAY_TRANSPORT_QP1*
	Messages travel on QP 1, through libibumad, and any CM can be the peer.
	It needs access to the umad device, and a port where neither the ib_cm
	module nor another agent has QP 1.

# ADDRESSES

An address is _HOST_*@*_QPN_, or just _HOST_ on QP 1. _HOST_ is *gid:*_GID_, a
name or an IP address. *ibway_agent_address*() gives the agent's own, such as
gid:fe80::2:c903:1:2@72, to be passed to peers by any means.

On InfiniBand every path comes from *ibwayd*(8). On Ethernet a GID or an IP
address needs no daemon, and RoCE v2 is used.

An agent listens in the partition of its _config_, and connects in that one
unless _connect_ names another. It follows a partition that moves within the
port's table.

# CALLS

*ibway_agent_open*(_config_, _error_), *ibway_agent_close*(_agent_)
	A zeroed _config_ takes the first active port. On failure the result is
	NULL, errno is set, and _error_ says why. Closing sends each remaining
	peer one last message, and closes the verbs context.

*ibway_agent_listen*(_agent_, _service_, _service_point_), *ibway_agent_unlisten*()
	Listens on a service ID and mask. Requests beyond the backlog, 1024 by
	default, are rejected.

*ibway_agent_attach*(_agent_, _qp_, _offer_, _context_, _endpoint_), *ibway_agent_detach*()
	Makes an endpoint of a queue pair and moves it to INIT, so that receives
	can be posted. Its events carry _context_. Detaching is safe in any
	state, and the queue pair may then be destroyed.

*ibway_agent_connect*(_agent_, _endpoint_, _address_, _connect_)
	Finds the path and connects, with up to 92 bytes of private data. In the
	mode *IBWAY_CONNECT_PEER* both sides connect and neither listens.
	*IBWAY_CONNECT_LOCATE* only asks for the service's UD queue pair.

*ibway_agent_accept*(), *ibway_agent_reject*(), *ibway_agent_hand_off*()
	Each request needs one of these, which uses it up. An accept carries up
	to 196 bytes, and a reject 148. The peer is asked to wait for as long as
	the decision takes, up to about 19 minutes.

*ibway_agent_first_data*(_agent_, _endpoint_)
	Call it when a receive completes before the connection is reported as
	established. Not every adapter raises the event that says so.

*ibway_agent_load_path*(_agent_, _endpoint_, _path_)
	Gives both sides a new alternate path from the same port. Only the side
	that connected may.

*ibway_agent_disconnect*(_agent_, _endpoint_, _mode_)
	A graceful disconnect leaves the queue pair running until the peer has
	answered; an abrupt one stops it now. The peer's stops when it hears, so
	wait for your own sends to complete first.

*ibway_agent_reuse*(_agent_, _endpoint_)
	After *IBWAY_CONNECTION_REUSABLE*, resets the queue pair for another
	connection.

*ibway_agent_ends*(), *ibway_agent_inspect*()
	The GIDs at both ends of a connection to an address, or the IP addresses
	if it is one; and the counts of messages sent, received, resent and
	dropped.

# EVENTS

A connect or an accept gives *IBWAY_CONNECTION_FAILED*, or
*IBWAY_CONNECTION_ESTABLISHED* and later *IBWAY_CONNECTION_DISCONNECTED*. Each
comes once, and *IBWAY_CONNECTION_REUSABLE* follows when time-wait is over.
*ibway_connection_event_cause*() puts a failure into words.

The protocol has no keep-alive. A peer that dies shows only as an error on the
next send.

# ERRORS

Calls return an enum ibway_cm_error, which *ibway_cm_error_text*() puts into
words. Among them:

*IBWAY_CM_STALE_HANDLE*
	The endpoint, request or service point is gone.

*IBWAY_CM_DATA_TOO_LONG*
	The private data does not fit in the message.

*IBWAY_CM_WITHDRAWN*
	The peer gave its request up before the decision. The request is freed.

*IBWAY_CM_QP_BUSY*
	The queue pair is in another connection, or in time-wait.

Running out of memory aborts the program.

# EXAMPLES

## A server

This program accepts connections until it is killed. Try it from another host
with *ibway-ping -C 0* _ADDRESS_.

```
#include <err.h>
#include <ibway/agent.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdio.h>

#define SERVICE_ID (0x01060000 + 7471) /* ibway-ping's default */

static struct ibway_agent *agent;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

static void take(ibway_handle request)
{
    struct ibv_qp_init_attr shape = {
        .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC,
        .cap = {1, 1, 1, 1}};
    struct ibv_qp *qp = ibv_create_qp(pd, &shape);
    struct ibway_data none = {0};
    ibway_handle endpoint = 0;

    /* Post receives between these two calls. */
    if (!ibway_agent_attach(agent, qp, NULL, (uintptr_t)qp, &endpoint) &&
        !ibway_agent_accept(agent, request, endpoint, none))
        return;
    ibway_agent_reject(agent, request, none);
    ibway_agent_detach(agent, endpoint);
    if (qp)
        ibv_destroy_qp(qp);
}

static void handle(const struct ibway_connection_event *event)
{
    puts(ibway_connection_event_name(event->type));
    if (event->type == IBWAY_CONNECTION_REQUEST) {
        take(event->handle);
    } else if (event->type == IBWAY_CONNECTION_REUSABLE) {
        ibway_agent_detach(agent, event->handle);
        ibv_destroy_qp((struct ibv_qp *)(uintptr_t)event->context);
    }
}

int main(void)
{
    char error[IBWAY_AGENT_ERROR_SIZE];
    struct ibway_service service = {{.service_id = SERVICE_ID}};
    struct ibway_connection_event event;
    ibway_handle service_point;

    agent = ibway_agent_open(&(struct ibway_agent_config){0}, error);
    if (!agent)
        errx(1, "%s", error);
    pd = ibv_alloc_pd(ibway_agent_verbs(agent));
    cq = ibv_create_cq(ibway_agent_verbs(agent), 1024, NULL, NULL, 0);
    if (!pd || !cq || ibway_agent_listen(agent, &service, &service_point))
        errx(1, "cannot listen");
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("listening at %s\\n", ibway_agent_address(agent));

    for (struct pollfd ready = {ibway_agent_fd(agent), POLLIN};;) {
        poll(&ready, 1, -1);
        while (ibway_agent_event(agent, &event))
            handle(&event);
    }
}
```

## A client

```
#include <err.h>
#include <ibway/agent.h>
#include <poll.h>

/* The address is one that a server printed, or such as "node2@72". */
ibway_handle connect_or_exit(struct ibway_agent *agent,
    struct ibv_qp *qp, const char *address, uint64_t service_id)
{
    struct ibway_connect connect = {.service_id = service_id};
    struct pollfd ready = {ibway_agent_fd(agent), POLLIN};
    struct ibway_connection_event event;
    ibway_handle endpoint;
    enum ibway_cm_error error =
        ibway_agent_attach(agent, qp, NULL, 0, &endpoint);

    if (!error)
        error = ibway_agent_connect(agent, endpoint, address, &connect);
    if (error)
        errx(1, "%s", ibway_cm_error_text(error));
    while (!ibway_agent_event(agent, &event))
        poll(&ready, 1, -1);
    if (event.type != IBWAY_CONNECTION_ESTABLISHED)
        errx(1, "%s", ibway_connection_event_cause(&event));
    return endpoint;
}
```

# NOTES

On Ethernet the kernel looks the peer's MAC address up inside the verbs calls,
so a peer that is absent holds the agent up for a second at each try.

# SEE ALSO

*ibway-ping*(1), *ibwayd*(8), *ibv_create_qp*(3)
