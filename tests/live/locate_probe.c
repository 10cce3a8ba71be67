/*
 * A user of libibway-connect that needs only UD, which is all that the live fabric has.
 *
 *     locate-probe            answers for service 7, and prints its address and datagram QPN
 *     locate-probe ADDRESS    asks for that QPN once for each line of its input
 *
 * $AGENT_PKEY is the agent's own partition, and $PATH_PKEY that of the paths that it asks for.
 */
#include <err.h>
#include <ibway/agent.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#define SERVICE 7

static struct ibway_connection_event next_event(struct ibway_agent *agent)
{
    struct pollfd ready = {ibway_agent_fd(agent), POLLIN};
    struct ibway_connection_event event;

    do
        poll(&ready, 1, -1);
    while (!ibway_agent_event(agent, &event));
    return event;
}

static uint16_t pkey_from(const char *variable)
{
    const char *text = getenv(variable);

    return text ? (uint16_t)strtoul(text, NULL, 16) : 0;
}

static void must(enum ibway_cm_error error)
{
    if (error)
        errx(1, "%s", ibway_cm_error_text(error));
}

static void locate(struct ibway_agent *agent, ibway_handle endpoint, const char *address)
{
    struct ibway_connect connect = {
        .mode = IBWAY_CONNECT_LOCATE, .service_id = SERVICE, .pkey = pkey_from("PATH_PKEY")};

    must(ibway_agent_connect(agent, endpoint, address, &connect));

    struct ibway_connection_event event = next_event(agent);

    if (event.type == IBWAY_CONNECTION_LOCATED)
        printf("qpn %u at lid %u\n", event.remote.qpn, event.remote.path.dlid);
    else
        puts(ibway_connection_event_cause(&event));
    next_event(agent);
    must(ibway_agent_reuse(agent, endpoint));
}

int main(int argc, char **argv)
{
    char text[IBWAY_AGENT_ERROR_SIZE];
    struct ibway_agent *agent =
        ibway_agent_open(&(struct ibway_agent_config){.pkey = pkey_from("AGENT_PKEY")}, text);
    ibway_handle handle;

    if (!agent)
        errx(1, "%s", text);
    setvbuf(stdout, NULL, _IOLBF, 0);

    struct ibv_pd *pd = ibv_alloc_pd(ibway_agent_verbs(agent));
    struct ibv_cq *cq = ibv_create_cq(ibway_agent_verbs(agent), 2, NULL, NULL, 0);
    struct ibv_qp_init_attr shape = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_UD};
    struct ibv_qp *qp = ibv_create_qp(pd, &shape);

    if (argc < 2) {
        must(ibway_agent_listen(agent, &(struct ibway_service){{SERVICE}, qp->qp_num}, &handle));
        printf("%s %u\n", ibway_agent_address(agent), qp->qp_num);
        for (;;)
            next_event(agent);
    }
    must(ibway_agent_attach(agent, qp, NULL, 0, &handle));
    while (fgets(text, sizeof(text), stdin))
        locate(agent, handle, argv[1]);
    must(ibway_agent_detach(agent, handle));
    ibv_destroy_qp(qp);
    ibv_destroy_cq(cq);
    ibv_dealloc_pd(pd);
    ibway_agent_close(agent);
    return 0;
}
