/* Writes what is sent on a fabric as a capture file that Wireshark opens. */
#ifndef IBWAY_SIM_PCAP_H
#define IBWAY_SIM_PCAP_H

#include "sim/fabric/datagram.h"

/* NULL, with an INPUT_ERROR, if the file cannot be made. */
struct pcap_writer *pcap_open(const char *path, GError **error);
/* Records each packet as it is sent, whatever its fate. Runs may follow one another in a file. */
void pcap_record(struct pcap_writer *writer, struct fabric *fabric);
/* Makes the file whole so far, for a reader that does not wait for its end. */
void pcap_flush(struct pcap_writer *writer);
/* Frees the writer, after the last use of its fabrics. False if a write failed. */
bool pcap_close(struct pcap_writer *writer, GError **error);

#endif
