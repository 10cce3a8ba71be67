/* The address and SA decoders: whatever they accept encodes to bytes that decode the same. */
#include "engine/wire/acm.h"
#include "engine/wire/sa.h"

#include <glib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the size of what it encoded; 0 if it was refused. */
static size_t recode(const uint8_t *bytes, size_t size, uint8_t out[IBWAY_MAD_SIZE])
{
    struct ibway_acm_message message;
    struct ibway_sa_header header;
    struct ibway_member member;
    struct ibway_path path;

    if (ibway_acm_decode(&message, bytes, size)) {
        ibway_acm_encode(&message, out);
        return IBWAY_MAD_SIZE;
    }
    if (!ibway_sa_header_decode(&header, bytes, size))
        return 0;
    ibway_sa_header_encode(&header, out);
    if (size < IBWAY_SA_HEADER_SIZE + IBWAY_PATH_SIZE + IBWAY_MEMBER_SIZE)
        return IBWAY_SA_HEADER_SIZE;

    ibway_path_decode(&path, bytes + IBWAY_SA_HEADER_SIZE);
    ibway_path_encode(&path, out + IBWAY_SA_HEADER_SIZE);
    ibway_member_decode(&member, bytes + IBWAY_SA_HEADER_SIZE + IBWAY_PATH_SIZE);
    ibway_member_encode(&member, out + IBWAY_SA_HEADER_SIZE + IBWAY_PATH_SIZE);
    return IBWAY_SA_HEADER_SIZE + IBWAY_PATH_SIZE + IBWAY_MEMBER_SIZE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t once[IBWAY_MAD_SIZE] = {0}, twice[IBWAY_MAD_SIZE] = {0};
    size_t length = recode(data, size, once);

    g_assert(recode(once, length, twice) == length && memcmp(once, twice, length) == 0);
    return 0;
}
