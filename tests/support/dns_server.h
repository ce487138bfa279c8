// A DNS server on loopback, on a thread of its own, that answers over UDP from a table.
#pragma once

enum dns_record_type { DNS_RECORD_A = 1, DNS_RECORD_TXT = 16, DNS_RECORD_AAAA = 28 };

struct dns_server;

struct dns_server *dns_server_start(void);
// For port 53, in a network namespace.
struct dns_server *dns_server_start_on(unsigned short port);
void dns_server_stop(struct dns_server *server);

// "127.0.0.1:PORT", for dns_new.
const char *dns_server_address(const struct dns_server *server);
// At any time. `value` is an IP, or a text, which is sent in pieces if it is over 255 bytes. A name
// without records does not exist.
void dns_server_add(struct dns_server *server, const char *name, enum dns_record_type type,
                    const char *value);
// Leaves the next `count` queries unanswered.
void dns_server_ignore(struct dns_server *server, unsigned count);
// From now on, answers every query of that type with the DNS status `code`, or with -1 not at all.
void dns_server_fail(struct dns_server *server, enum dns_record_type type, int code);
unsigned dns_server_query_count(struct dns_server *server);
