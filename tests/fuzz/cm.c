/*
 * Fuzzes the CM codec, and a connector that talks to itself. The input is one datagram, and also a
 * program: pairs of bytes that make calls, let time pass, and deliver, lose or damage its messages.
 */
#include <glib.h>
#include <ibway/endpoint.h>
#include <string.h>

#define ENDPOINTS 4
#define WIRE 8

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct ibway_gid gid = {{0xfe, 0x80, [15] = 1}};
static const uint16_t pkey = 0xffff;

struct world {
    struct ibway_connector *connector;
    uint64_t now;
    ibway_handle endpoints[ENDPOINTS];
    ibway_handle request;
    uint8_t wire[WIRE][IBWAY_MAD_SIZE]; /* the latest messages sent */
    unsigned sent;
    bool qps_fail;
};

static struct ibway_path path_at(uint16_t lid)
{
    return (struct ibway_path){
        .dgid = gid, .sgid = gid, .dlid = lid, .slid = lid, .pkey = pkey, .mtu = 4};
}

static void step(struct world *world, struct ibway_connector_input input)
{
    ibway_connector_step(world->connector, world->now, &input);
}

static void set_port(struct world *world, bool active)
{
    struct ibway_port_info info = {.number = 1,
                                   .active = active,
                                   .lid = 2,
                                   .lmc = 1,
                                   .mtu_code = 4,
                                   .gids = &gid,
                                   .gid_count = 1,
                                   .pkeys = &pkey,
                                   .pkey_count = 1};

    step(world, (struct ibway_connector_input){.cm = {IBWAY_CM_INPUT_PORT, &info}});
}

static void deliver(struct world *world, const uint8_t *bytes, size_t size)
{
    struct ibway_packet packet = {.bytes = bytes, .size = size, .qpn = 1, .slid = 2};

    step(world, (struct ibway_connector_input){.cm = {IBWAY_CM_INPUT_PACKET, NULL, 1, 0, packet}});
}

static void perform(struct world *world)
{
    struct ibway_connector_action action;
    struct ibway_path path = path_at(2);

    while (ibway_connector_take(world->connector, &action)) {
        struct ibway_connector_input answer = {.type = action.type == IBWAY_CONNECTOR_RESOLVE
                                                           ? IBWAY_CONNECTOR_RESOLVED
                                                           : IBWAY_CONNECTOR_QP_MODIFIED,
                                               .token = action.token,
                                               .ok = !world->qps_fail,
                                               .path = &path};

        if (action.type == IBWAY_CONNECTOR_SEND)
            memcpy(world->wire[world->sent++ % WIRE], action.send.bytes, IBWAY_MAD_SIZE);
        else if (action.type != IBWAY_CONNECTOR_STOP_QP)
            step(world, answer);
    }
}

static void read_events(struct world *world)
{
    struct ibway_connection_event event;

    while (ibway_connector_event(world->connector, &event)) {
        g_assert(ibway_connection_event_cause(&event));
        if (event.type != IBWAY_CONNECTION_REQUEST)
            continue;
        ibway_request_reject(world->connector, world->now, world->request, (struct ibway_data){0});
        world->request = event.handle;
    }
}

static void call(struct world *world, unsigned operation, unsigned argument)
{
    struct ibway_connector *connector = world->connector;
    ibway_handle *endpoint = &world->endpoints[argument % ENDPOINTS];
    unsigned choice = argument / ENDPOINTS;
    struct ibway_path other = path_at(3);
    struct ibway_connect connect = {.mode = choice % 3,
                                    .service_id = choice & 4,
                                    .target = ibway_addr_of_lid(2),
                                    .alternate = choice & 8 ? &other : NULL,
                                    .timeout_ns = (choice & 16) * IBWAY_MS};

    switch (operation) {
    case 0:
        ibway_endpoint_free(connector, world->now, *endpoint);
        ibway_endpoint_new(connector, &(struct ibway_cm_qp){.qpn = choice}, 0, endpoint);
        break;
    case 1:
        ibway_endpoint_connect(connector, world->now, *endpoint, &connect);
        break;
    case 2:
        ibway_request_accept(connector, world->now, world->request, *endpoint, connect.data);
        break;
    case 3:
        ibway_request_hand_off(connector, world->now, world->request, choice & 4);
        break;
    case 4:
        ibway_endpoint_disconnect(connector, world->now, *endpoint, choice & 1);
        break;
    case 5:
        ibway_endpoint_load_path(connector, world->now, *endpoint, &other);
        break;
    case 6:
        ibway_endpoint_reuse(connector, world->now, *endpoint, choice);
        break;
    default:
        step(world, (struct ibway_connector_input){.type = IBWAY_CONNECTOR_QP_DATA + choice % 3,
                                                   .endpoint = *endpoint});
    }
}

static void run(struct world *world, unsigned operation, unsigned argument)
{
    uint8_t *message = world->wire[(world->sent - 1 - argument) % WIRE];

    if (operation >= 128) {
        world->wire[(world->sent - 1) % WIRE][argument] ^= (uint8_t)(1U << operation % 8);
    } else if (operation % 16 < 8) {
        call(world, operation % 16, argument);
    } else if (operation % 16 < 12) {
        deliver(world, message, IBWAY_MAD_SIZE);
    } else if (operation % 16 == 12) {
        world->now += (uint64_t)argument * argument * IBWAY_MS;
        step(world, (struct ibway_connector_input){0});
    } else if (operation % 16 == 13) {
        set_port(world, argument & 1);
        world->qps_fail = argument & 2;
    } else {
        read_events(world);
    }
    perform(world);
}

static void check_codec(const uint8_t *data, size_t size)
{
    struct ibway_cm_message message;
    uint8_t first[IBWAY_MAD_SIZE], second[IBWAY_MAD_SIZE];

    if (!ibway_cm_decode(&message, data, size))
        return;
    ibway_cm_encode(&message, first);
    g_assert(ibway_cm_decode(&message, first, sizeof(first)));
    ibway_cm_encode(&message, second);
    g_assert(!memcmp(first, second, sizeof(first)));
}

/* Once all is freed and every timer has run, nothing may be left. */
static void wind_down(struct world *world)
{
    read_events(world);
    ibway_request_reject(world->connector, world->now, world->request, (struct ibway_data){0});
    for (unsigned i = 0; i < ENDPOINTS; i++)
        ibway_endpoint_free(world->connector, world->now, world->endpoints[i]);
    while (ibway_connector_deadline(world->connector) != IBWAY_NEVER) {
        world->now = MAX(world->now, ibway_connector_deadline(world->connector));
        run(world, 12, 0);
    }

    struct ibway_connector_status left = ibway_connector_inspect(world->connector);

    g_assert(!left.connections && !left.requests && !ibway_cm_inspect(left.cm)->connections);
    ibway_connector_free(world->connector);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ibway_cm_options options;
    struct world world = {0};
    ibway_handle service_point;

    check_codec(data, size);
    ibway_cm_options_init(&options);
    options.max_connections = 6;
    options.retries = 2;
    world.connector = ibway_connector_new(&options, 1, 1);
    set_port(&world, true);
    ibway_service_point_new(world.connector, &(struct ibway_service){{.backlog = 2}, 5},
                            &service_point);
    for (unsigned i = 0; i < ENDPOINTS; i++)
        call(&world, 0, (10 + i) * ENDPOINTS + i);
    deliver(&world, data, size);
    for (size_t at = 0; at + 1 < size; at += 2)
        run(&world, data[at], data[at + 1]);
    wind_down(&world);
    return 0;
}
