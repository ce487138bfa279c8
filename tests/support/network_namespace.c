#include "tests/support/network_namespace.h"
#include "tests/support/skip.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

static void configure(unsigned long request, struct ifreq *interface)
{
    const int fd = socket(AF_INET, SOCK_DGRAM, 0);
    cr_assert_eq(ioctl(fd, request, interface), 0);
    close(fd);
}

void network_namespace_allow_multicast(bool allowed)
{
    configure(SIOCSIFFLAGS,
              &(struct ifreq){ .ifr_name = "lo",
                               .ifr_flags = allowed ? IFF_UP | IFF_MULTICAST : IFF_UP });
}

void network_namespace_enter(void)
{
    if (unshare(CLONE_NEWNET) != 0)
        skip_test("this user cannot make a network namespace");
    network_namespace_allow_multicast(true);
}

void network_namespace_assert_alone(void)
{
    struct if_nameindex *interfaces = if_nameindex();
    cr_assert_not_null(interfaces);
    for (const struct if_nameindex *at = interfaces; at->if_name != NULL; at++)
        cr_assert_str_eq(at->if_name, "lo");
    if_freenameindex(interfaces);
}

void network_namespace_use_resolv_conf(const char *path)
{
    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount(path, "/etc/resolv.conf", NULL, MS_BIND, NULL) != 0)
        skip_test("this user cannot have a resolv.conf of the test's own");
}

void network_namespace_add_address(const char *ipv4)
{
    static unsigned aliases;
    struct ifreq alias = { 0 };
    snprintf(alias.ifr_name, sizeof alias.ifr_name, "lo:%u", ++aliases);
    const struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { inet_addr(ipv4) } };
    memcpy(&alias.ifr_addr, &address, sizeof address);
    configure(SIOCSIFADDR, &alias);
}
