/* A node's subnet management attributes, as its agent gives them and as the SA repeats them. */
#ifndef IBWAY_SIM_ATTRIBUTES_H
#define IBWAY_SIM_ATTRIBUTES_H

#include "sim/fabric/forwarding.h"

#define ATTRIBUTE_SIZE 64
#define PKEYS_A_BLOCK 32
#define LIDS_A_BLOCK 64

enum attribute_id {
    ATTRIBUTE_NODE_DESCRIPTION = 0x10,
    ATTRIBUTE_NODE_INFO = 0x11,
    ATTRIBUTE_SWITCH_INFO = 0x12,
    ATTRIBUTE_GUID_INFO = 0x14,
    ATTRIBUTE_PORT_INFO = 0x15,
    ATTRIBUTE_PKEY_TABLE = 0x16,
    ATTRIBUTE_FORWARDING_TABLE = 0x19,
    ATTRIBUTE_SM_INFO = 0x20,
    ATTRIBUTE_VENDOR_PORT_INFO = 0xff90, /* Mellanox's, which alone tells FDR10 from QDR */
};

enum mad_status {
    MAD_BAD_VERSION = 0x04,
    MAD_UNSUPPORTED = 0x0c,
    MAD_INVALID_FIELD = 0x1c,
};

/* Fills in `data`, for a request that came in at `place`. Returns 0 or an enum mad_status. */
uint16_t attribute_get(struct fabric *fabric, struct place place, uint16_t id, uint32_t modifier,
                       uint8_t data[ATTRIBUTE_SIZE]);

#endif
