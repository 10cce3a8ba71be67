/* The order of MTU, rate and lifetime codes, which is not always that of their numbers. */
#ifndef IBWAY_SIM_FABRIC_SCALES_H
#define IBWAY_SIM_FABRIC_SCALES_H

#include <stdint.h>

enum scale { SCALE_MTU, SCALE_RATE, SCALE_LIFE };

/* Above 0 for a valid MTU or rate. */
uint32_t scale_value(enum scale scale, uint8_t code);
/* The next code down, or 0. */
uint8_t scale_below(enum scale scale, uint8_t code);

#endif
