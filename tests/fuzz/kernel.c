/* Any datagram from the kernel decodes to the end, and each reply repeats what was asked. */
#include "engine/wire/kernel.h"

#include "engine/wire/sa.h"

#include <glib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_reply(const struct ibway_kernel_request *request)
{
    bool resolved = request->verdict == IBWAY_KERNEL_RESOLVE;
    uint8_t reply[IBWAY_KERNEL_REPLY_SIZE];
    size_t size =
        ibway_kernel_encode_reply(&request->ticket, resolved ? &request->hint : NULL, reply);
    struct ibway_kernel_request echo;
    struct ibway_path path;

    g_assert(ibway_kernel_decode(&echo, reply, size) == size);
    g_assert(echo.verdict == IBWAY_KERNEL_IGNORE);
    g_assert(echo.ticket.sequence == request->ticket.sequence);
    g_assert(echo.ticket.type == request->ticket.type);
    if (!resolved)
        return;
    ibway_path_decode(&path, reply + size - IBWAY_PATH_SIZE);
    g_assert(ibway_gid_equal(&path.dgid, &request->hint.dgid));
    g_assert(path.qos_class == request->hint.qos_class && path.pkey == request->hint.pkey);
    g_assert(strlen(request->device) <= IBWAY_KERNEL_DEVICE_SIZE);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct ibway_kernel_request request;

    for (size_t taken; (taken = ibway_kernel_decode(&request, bytes, size)); size -= taken) {
        g_assert(taken <= size);
        bytes += taken;
        if (request.verdict != IBWAY_KERNEL_IGNORE)
            check_reply(&request);
    }
    return 0;
}
