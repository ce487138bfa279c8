// AutoNAT (libp2p specs, autonat): a peer dials us back, so that we learn whether others can.
#pragma once

#include "exchange/p2p/host.h"

#define AUTONAT_1_PROTOCOL "/libp2p/autonat/1.0.0"
#define DIAL_REQUEST_PROTOCOL "/libp2p/autonat/2/dial-request"
#define DIAL_BACK_PROTOCOL "/libp2p/autonat/2/dial-back"

enum { AUTONAT_MAX_MESSAGE_BYTES = 8 * KIB };
enum { AUTONAT_REJECTED = 100, AUTONAT_REFUSED = 101, AUTONAT_OK = 200 };
enum { AUTONAT_DIAL_FAILED = 100, AUTONAT_DIAL_BACK_FAILED = 101, AUTONAT_DIAL_OK = 200 };

// The client asks with version 2 about each public address that we listen on, are seen at or have
// mapped, and advertises those that it finds to work.
struct autonat_client;

enum reachability { REACHABILITY_UNKNOWN, REACHABILITY_REFUTED, REACHABILITY_CONFIRMED };

// Wakes `changed` whenever the verdict may have changed.
struct autonat_client *autonat_client_new(struct host *host, struct task *changed);
void autonat_client_free(struct autonat_client *client);
// Replaces the addresses that a router has mapped for us.
void autonat_client_set_mapped(struct autonat_client *client, const struct multiaddr *addresses,
                               size_t count);
// Whether it is TCP over IPv4. Many peers lack IPv6, or any other transport.
bool autonat_suits_everyone(const struct multiaddr *address);
// If confirmed, `address` is set to one that works, and if possible suits everyone.
enum reachability autonat_client_verdict(const struct autonat_client *client,
                                         const struct multiaddr **address);

// The service answers both versions: only the first tells Kubo whether it is public. It dials
// nothing but the public IP that the request came from, and never that of our own site.
struct autonat_service;

enum { AUTONAT_REQUESTS_PER_MINUTE = 60, AUTONAT_REQUESTS_PER_IP = 12 };

struct autonat_service *autonat_service_new(struct host *host);
void autonat_service_free(struct autonat_service *service);
