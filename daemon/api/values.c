#include "daemon/api/values.h"

#include "runtime/base/json_fields.h"

#include <stdio.h>
#include <time.h>

json_t *rpc_cid_text(const struct cid *cid)
{
    return json_string_nocheck(cid_format(cid).text);
}

json_t *rpc_cid_link(const struct cid *cid)
{
    return json_pack("{so}", "/", rpc_cid_text(cid));
}

json_t *rpc_time(int64_t seconds, uint32_t nanoseconds)
{
    struct tm utc;
    if (gmtime_r(&(time_t){ seconds }, &utc) == NULL || utc.tm_year < 1 - 1900 ||
        utc.tm_year > 9999 - 1900)
        return json_string("0001-01-01T00:00:00Z");
    char fraction[16];
    int length = snprintf(fraction, sizeof fraction, ".%09u", nanoseconds);
    while (fraction[length - 1] == '0')
        length--;
    return json_sprintf("%04d-%02d-%02dT%02d:%02d:%02d%.*sZ", utc.tm_year + 1900, utc.tm_mon + 1,
                        utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, length > 1 ? length : 0,
                        fraction);
}

uint32_t rpc_mode(const struct unixfs_metadata *metadata, bool is_directory)
{
    const uint32_t mode = metadata->has_mode ? metadata->mode & 07777 : 0;
    const uint32_t type = is_directory && mode != 0 ? 1U << 31 : 0;
    return (mode & 0777) | (mode & 06000) << 12 | (mode & 01000) << 11 | type;
}

void rpc_set_metadata(json_t *json, const struct unixfs_metadata *metadata, bool is_directory)
{
    const uint32_t mode = rpc_mode(metadata, is_directory);
    if (mode != 0)
        json_object_set_new(json, "Mode", json_sprintf("0%03o", mode));
    if (metadata->has_mtime && metadata->mtime_seconds != 0)
        json_object_set_new(json, "Mtime", json_integer(metadata->mtime_seconds));
    if (metadata->has_mtime && metadata->mtime_nanoseconds != 0)
        field_set_number(json, "MtimeNsecs", metadata->mtime_nanoseconds);
}
