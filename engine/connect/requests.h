/* The requests that reach a service point, from their arrival until the consumer decides. */
#ifndef IBWAY_CONNECT_REQUESTS_H
#define IBWAY_CONNECT_REQUESTS_H

#include "engine/connect/connection.h"

/* Answers a SIDR_REQ at once, or offers a REQ to the consumer. It takes the record over. */
void request_on_record(struct ibway_connector *connector, struct ibway_cm_record *record);
/* Makes a request and its event. The request takes over the caller's reference. */
void request_offer(struct connection *connection, ibway_handle service_point);
/* Frees a request, and gives the caller its reference to the connection. */
struct connection *request_consume(struct request *request);

#endif
