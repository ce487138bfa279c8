#include "exchange/p2p/security/certificate.h"

#include "runtime/base/memory.h"

#include <openssl/x509v3.h>

// Peers check the dates, and their clocks may be far off.
enum { VALID_DAYS_BEFORE = 3650, VALID_DAYS_AFTER = 36500 };

static const char signature_prefix[] = "libp2p-tls-handshake:";

static ASN1_OBJECT *extension_id(void)
{
    return memory_require(OBJ_txt2obj("1.3.6.1.4.1.53594.1.1", 1));
}

// The caller frees it with OPENSSL_free.
static struct span subject_key_of(const X509 *certificate)
{
    uint8_t *der = NULL;
    const int length = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &der);
    return (struct span){ der, length > 0 ? (size_t)length : 0 };
}

// Both of our elements are under 128 bytes, where a DER length is the same as a varint.
static void put_element(struct buffer *out, uint8_t tag, struct view contents)
{
    buffer_append_byte(out, tag);
    buffer_append_prefixed(out, contents);
}

static bool add_extension(X509 *certificate, const struct identity *identity)
{
    const struct span key = subject_key_of(certificate);
    uint8_t signature[ED25519_SIGNATURE_BYTES];
    secure_vouch(identity, signature_prefix, view_of(key.data, key.length), signature);
    OPENSSL_free(key.data);

    struct buffer fields = { 0 }, sequence = { 0 };
    put_element(&fields, V_ASN1_OCTET_STRING,
                view_of(identity->public_key, sizeof identity->public_key));
    put_element(&fields, V_ASN1_OCTET_STRING, view_of(signature, sizeof signature));
    put_element(&sequence, V_ASN1_SEQUENCE | V_ASN1_CONSTRUCTED, buffer_view(&fields));

    ASN1_OBJECT *id = extension_id();
    ASN1_OCTET_STRING *value = memory_require(ASN1_OCTET_STRING_new());
    ASN1_OCTET_STRING_set(value, sequence.data, (int)sequence.length);
    X509_EXTENSION *extension = memory_require(X509_EXTENSION_create_by_OBJ(NULL, id, 0, value));
    const bool ok = X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    ASN1_OCTET_STRING_free(value);
    ASN1_OBJECT_free(id);
    buffer_fini(&sequence);
    buffer_fini(&fields);
    return ok;
}

X509 *certificate_new(const struct identity *identity, EVP_PKEY *key)
{
    X509 *certificate = memory_require(X509_new());
    X509_NAME *name = X509_get_subject_name(certificate);
    if (X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
        X509_time_adj_ex(X509_getm_notBefore(certificate), -VALID_DAYS_BEFORE, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(certificate), VALID_DAYS_AFTER, 0, NULL) &&
        X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_ASC, (const uint8_t *)"libp2p",
                                   -1, -1, 0) &&
        X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key) &&
        add_extension(certificate, identity) && X509_sign(certificate, key, EVP_sha256()) > 0)
        return certificate;
    X509_free(certificate);
    return NULL;
}

static struct view view_of_asn1(const ASN1_STRING *string)
{
    return view_of(ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string));
}

static bool find_extension(const X509 *certificate, struct view *value, struct error *error)
{
    ASN1_OBJECT *id = extension_id();
    const int ours = X509_get_ext_by_OBJ(certificate, id, -1);
    ASN1_OBJECT_free(id);
    if (ours < 0)
        return FAIL(error, STATUS_INVALID, "the certificate names no libp2p identity");
    for (int i = -1; (i = X509_get_ext_by_critical(certificate, 1, i)) >= 0;)
        if (i != ours && !X509_supported_extension(X509_get_ext(certificate, i)))
            return FAIL(error, STATUS_INVALID, "the certificate has an unknown critical extension");
    *value = view_of_asn1(X509_EXTENSION_get_data(X509_get_ext(certificate, ours)));
    return true;
}

static bool octets_at(const ASN1_SEQUENCE_ANY *fields, int index, struct view *octets)
{
    const ASN1_TYPE *field = sk_ASN1_TYPE_value(fields, index);
    if (field == NULL || ASN1_TYPE_get(field) != V_ASN1_OCTET_STRING)
        return false;
    *octets = view_of_asn1(field->value.octet_string);
    return true;
}

bool certificate_authenticate(X509 *certificate, struct secure *secure, struct error *error)
{
    if (X509_cmp_current_time(X509_get0_notBefore(certificate)) >= 0 ||
        X509_cmp_current_time(X509_get0_notAfter(certificate)) <= 0)
        return FAIL(error, STATUS_INVALID, "the certificate is not valid now; is a clock wrong?");
    EVP_PKEY *own_key = X509_get0_pubkey(certificate);
    if (own_key == NULL || X509_verify(certificate, own_key) != 1)
        return FAIL(error, STATUS_INVALID, "the certificate is not self-signed");
    struct view value, identity_key, signature;
    if (!find_extension(certificate, &value, error))
        return false;

    ASN1_SEQUENCE_ANY *fields = d2i_ASN1_SEQUENCE_ANY(NULL, &value.data, (long)value.length);
    const struct span key = subject_key_of(certificate);
    const bool ok = octets_at(fields, 0, &identity_key) && octets_at(fields, 1, &signature)
                        ? secure_authenticate(secure, identity_key, signature_prefix,
                                              view_of(key.data, key.length), signature, error)
                        : FAIL(error, STATUS_INVALID, "the certificate's identity is malformed");
    OPENSSL_free(key.data);
    sk_ASN1_TYPE_pop_free(fields, ASN1_TYPE_free);
    return ok;
}
