/* Fuzzes the client protocol: every request in a stream must get a reply that frames. */
#include "engine/wire/client.h"

#include <glib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void answer(const uint8_t *bytes, size_t size)
{
    struct ibway_client_request request;
    enum ibway_status status = ibway_client_decode(&request, bytes, size);
    uint8_t reply[IBWAY_CLIENT_SHORT_REPLY];
    struct ibway_path path;
    uint64_t transaction;
    size_t length;

    if (ibway_client_needs_source(&request))
        ibway_client_set_source(&request, &request.lookup.target);
    if (status == IBWAY_OK && request.echo.opcode == IBWAY_CLIENT_RESOLVE)
        length = ibway_client_encode_path(&request.echo, &request.lookup.hint, reply);
    else
        length = ibway_client_encode_failure(&request.echo, status, reply);
    g_assert(ibway_client_frame(reply, length) == (int)length);
    g_assert(memcmp(reply + 8, bytes + 8, sizeof transaction) == 0);
    ibway_client_decode_reply(bytes, size, &transaction, &path);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    for (int length; (length = ibway_client_frame(bytes, size)) > 0;) {
        /* A copy, so that reading past this request is caught. */
        g_autofree uint8_t *request = g_memdup2(bytes, (size_t)length);

        answer(request, (size_t)length);
        bytes += length;
        size -= (size_t)length;
    }
    return 0;
}
