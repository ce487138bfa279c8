#include "daemon/gateway/ttl_cache.h"

#include <criterion/criterion.h>

TestSuite(gateway_ttl_cache, .timeout = 30);

Test(gateway_ttl_cache, a_value_is_forgotten_when_old_or_crowded_out)
{
    static const uint8_t large[TTL_CACHE_MAX_BYTES / 2];
    const struct view a = view_of_string("a");
    const struct view b = view_of_string("b");
    const struct view c = view_of_string("c");
    struct ttl_cache cache = { 0 };
    struct view value;
    ttl_cache_add(&cache, a, c, 0);
    ttl_cache_add(&cache, b, view_of(large, sizeof large), 1);
    cr_assert(ttl_cache_find(&cache, a, TTL_CACHE_LIFETIME_MS - 1, &value) && view_equal(value, c));
    cr_assert_not(ttl_cache_find(&cache, a, TTL_CACHE_LIFETIME_MS, &value));
    cr_assert(ttl_cache_find(&cache, b, TTL_CACHE_LIFETIME_MS, &value));

    ttl_cache_add(&cache, c, view_of(large, sizeof large), TTL_CACHE_LIFETIME_MS);
    cr_assert_not(ttl_cache_find(&cache, b, TTL_CACHE_LIFETIME_MS, &value));
    cr_assert(ttl_cache_find(&cache, c, TTL_CACHE_LIFETIME_MS, &value));
    ttl_cache_fini(&cache);
}
