/*
 * Writes well-formed rdma_cm commands in a random order, which librdmacm would not do. It prints
 * how many connections were established.
 */
#include "tests/live/probe.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>

#define ROUNDS 6000
#define POOL 8
#define SEND(command, type, ...) \
    send_command(RDMA_USER_CM_CMD_##command, &(struct rdma_ucm_##type){__VA_ARGS__}, \
                 sizeof(struct rdma_ucm_##type))

/* librdmacm's header has these, and cannot be included with the kernel's. */
enum { ADDR_RESOLVED, ROUTE_RESOLVED = 2, REQUEST = 4, RESPONSE, ESTABLISHED = 9 };

static int channels[2];
static uint32_t ids[POOL], last_group, established;
static union {
    struct rdma_ucm_event_resp event;
    uint32_t id;
    uint8_t bytes[512];
} out;
#define OUT ((uintptr_t)&out)

static bool send_command(uint32_t command, const void *request, size_t size)
{
    struct {
        struct rdma_ucm_cmd_hdr header;
        uint8_t request[500];
    } in = {{command, (uint16_t)size, sizeof(out)}};

    memcpy(in.request, request, size);
    return write(channels[draw(2)], &in, sizeof(in.header) + size) > 0;
}

/* A wildcard, a group, or one of the first three hosts. Returns its size. */
static uint16_t put_address(struct __kernel_sockaddr_storage *storage, unsigned port)
{
    static const char *const hosts[] = {"0.0.0.0",    "239.1.1.1",  "198.18.0.1", "198.18.0.1",
                                        "198.18.0.2", "198.18.0.3", "::",         "2001:db8::1"};
    const char *host = hosts[draw(COUNT(hosts))];
    struct sockaddr_in ipv4 = {AF_INET, htons(port)};
    struct sockaddr_in6 ipv6 = {draw(4) ? AF_INET6 : AF_IB, htons(port)};

    if (inet_pton(AF_INET, host, &ipv4.sin_addr) == 1) {
        memcpy(storage, &ipv4, sizeof(ipv4));
        return sizeof(ipv4);
    }
    if (ipv6.sin6_family == AF_INET6)
        inet_pton(AF_INET6, host, &ipv6.sin6_addr);
    memcpy(storage, &ipv6, sizeof(ipv6));
    return ipv6.sin6_family == AF_IB ? 48 : sizeof(ipv6);
}

static struct rdma_ucm_conn_param any_offer(bool valid)
{
    return (struct rdma_ucm_conn_param){.qp_num = draw(8) ? draw(UINT32_MAX) : draw(3),
                                        .private_data_len = draw(draw(8) ? 8 : 256),
                                        .responder_resources = draw(2) * draw(256),
                                        .initiator_depth = draw(2) * draw(256),
                                        .retry_count = draw(9),
                                        .valid = valid};
}

static void bind_id(uint32_t id)
{
    struct __kernel_sockaddr_storage address = {0};
    uint16_t size = put_address(&address, draw(4) ? 7000 + draw(2) : 0);

    SEND(BIND, bind, .id = id, .addr_size = size, .addr = address);
}

static void resolve(uint32_t id)
{
    struct __kernel_sockaddr_storage address = {0};
    uint16_t size = put_address(&address, 7000 + draw(2));

    SEND(RESOLVE_ADDR, resolve_addr, .id = id, .timeout_ms = draw(3), .dst_size = size,
         .dst_addr = address);
}

static void join(uint32_t id)
{
    struct __kernel_sockaddr_storage address = {0};
    uint16_t size = put_address(&address, 0);

    if (SEND(JOIN_MCAST, join_mcast, OUT, 1, id, size, draw(2), address))
        last_group = out.id;
}

/* The path is the id's own or an empty one, with one byte changed. */
static void set_path(uint32_t id)
{
    static struct ib_path_rec_data path = {IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL};
    const struct rdma_ucm_query_path_resp *found = (const void *)&out;

    if (SEND(QUERY, query, OUT, ids[draw(POOL)], RDMA_USER_CM_QUERY_PATH) && found->num_paths)
        path = found->path_data[0];
    ((uint8_t *)path.path_rec)[draw(sizeof(path.path_rec))] = draw(2) * draw(256);
    SEND(SET_OPTION, set_option, (uintptr_t)&path, id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH,
         sizeof(path));
}

static void replace(uint32_t *id)
{
    static const uint16_t spaces[] = {RDMA_PS_TCP, RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB};

    SEND(DESTROY_ID, destroy_id, OUT, *id);
    require(SEND(CREATE_ID, create_id, draw(20), OUT, spaces[draw(4)], IBV_QPT_RC + draw(3)));
    *id = out.id;
    if (draw(4) == 0)
        bind_id(*id);
    if (draw(4) == 0)
        SEND(LISTEN, listen, *id, draw(3));
    else if (draw(4))
        resolve(*id);
}

/* Mostly it takes the step that a correct program would, so that connections come about. */
static void follow_event(void)
{
    if (!SEND(GET_EVENT, get_event, OUT) || draw(8) == 0)
        return;

    uint32_t id = out.event.id, type = out.event.event;

    established += type == ESTABLISHED;
    if (type == ADDR_RESOLVED && draw(3) == 0)
        set_path(id);
    else if (type == ADDR_RESOLVED)
        SEND(RESOLVE_ROUTE, resolve_route, id, 1 + draw(9));
    else if (type == ROUTE_RESOLVED)
        SEND(CONNECT, connect, any_offer(true), id);
    else if (type == REQUEST || type == RESPONSE)
        SEND(ACCEPT, accept, 1, any_offer(type == REQUEST), id);
    if (type == REQUEST) {
        uint32_t *place = &ids[draw(POOL)];

        SEND(DESTROY_ID, destroy_id, OUT, *place);
        *place = id;
    }
}

static void send_any(uint32_t id)
{
    static void (*const helpers[])(uint32_t) = {bind_id, resolve, join, set_path};
    unsigned choice = draw(11 + COUNT(helpers));

    switch (choice) {
    case 0:
        SEND(LISTEN, listen, id);
        break;
    case 1:
        SEND(RESOLVE_ROUTE, resolve_route, id, draw(9));
        break;
    case 2:
        SEND(CONNECT, connect, any_offer(draw(2)), id);
        break;
    case 3:
        SEND(ACCEPT, accept, draw(2), any_offer(draw(2)), id);
        break;
    case 4:
        SEND(REJECT, reject, id, draw(2) * draw(256), draw(40));
        break;
    case 5:
        SEND(DISCONNECT, disconnect, id);
        break;
    case 6:
        SEND(NOTIFY, notify, id, IBV_EVENT_COMM_EST);
        break;
    case 7:
        SEND(QUERY, query, OUT, id, draw(3));
        break;
    case 8:
        SEND(INIT_QP_ATTR, init_qp_attr, OUT, id, draw(5));
        break;
    case 9:
        SEND(MIGRATE_ID, migrate_id, OUT, id);
        break;
    case 10:
        SEND(LEAVE_MCAST, destroy_id, OUT, last_group);
        break;
    default:
        helpers[choice - 11](id);
    }
}

/* These stay, so that requests find someone. */
static void listen_in(uint16_t space)
{
    struct __kernel_sockaddr_storage address = {0};

    memcpy(&address, &(struct sockaddr_in){AF_INET, htons(7000)}, sizeof(struct sockaddr_in));
    require(SEND(CREATE_ID, create_id, 1, OUT, space));
    SEND(BIND, bind, .id = out.id, .addr_size = sizeof(struct sockaddr_in), .addr = address);
    SEND(LISTEN, listen, out.id);
}

int main(int argc, char **argv)
{
    require(argc == 2);
    chance.seed = strtoull(argv[1], NULL, 10);
    for (size_t i = 0; i < COUNT(channels); i++)
        require((channels[i] = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK)) >= 0);
    listen_in(RDMA_PS_TCP);
    listen_in(RDMA_PS_UDP);
    for (int round = 0; round < ROUNDS; round++) {
        unsigned choice = draw(10);

        if (choice == 0)
            replace(&ids[draw(POOL)]);
        else if (choice < 4)
            send_any(ids[draw(POOL)]);
        else
            follow_event();
    }
    printf("%u\n", established);
}
