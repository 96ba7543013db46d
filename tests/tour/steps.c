/* What administrators and clients do, through the library. */
#include <openssl/core_names.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <string.h>

#include "admin/backup/create.h"
#include "admin/deal.h"
#include "admin/keys.h"
#include "admin/publish.h"
#include "admin/refresh.h"
#include "tests/tour/tour.h"
#include "threshold/points.h"

static neph_result result_of(neph_status status)
{
    return status == NEPH_SUCCESS ? NEPH_OK : NEPH_ERR_IO;
}

neph_result tour_open(neph_client **client, const char *path)
{
    return *client ? NEPH_OK : result_of(neph_client_open(path, client));
}

neph_result tour_session(tour *t, neph_session **session)
{
    NEPH_TRY(tour_open(&t->administrator, NULL));
    NEPH_TRY(neph_session_begin(session, t->administrator, &t->error));
    return neph_session_connect(*session, &t->error);
}

void tour_wait(const tour *t, uint64_t ms)
{
    neph_wait_for_sockets(NULL, 0, t->w->now_ms + ms);
}

neph_result tour_create(tour *t, const char *name, const neph_curve *curve, neph_key_use use,
                        neph_key *key)
{
    NEPH_TRY(tour_open(&t->administrator, NULL));
    return result_of(neph_key_create(t->administrator, name, (neph_key_curve)curve->id, use,
                                     (const uint8_t *)name, strlen(name), key));
}

neph_result tour_import(tour *t, const char *name, const neph_curve *curve, neph_key *key)
{
    NEPH_SCOPED_SESSION(session);
    NEPH_TRY(tour_session(t, &session));
    neph_scalar d = {0};
    uint8_t leaf[NEPH_LEAF_HEADER + NEPH_MAX_POINT_SIZE] = {
        curve == &neph_ed25519 ? NEPH_WIRE_KEY_USE_SIGN_ED25519 : NEPH_WIRE_KEY_USE_SIGN};
    NEPH_TRY(neph_scalars_random(curve, &d, 1, &neph_system_random));
    NEPH_TRY(neph_points_of_secrets(curve, leaf + NEPH_LEAF_HEADER, &d, 1));
    neph_wire_proposal_t draft = {.kind = NEPH_WIRE_RUN_IMPORT, .curve = curve->id, .count = 1};
    draft.dealers[draft.dealers_count++] = 1;
    draft.base_leaves = NEPH_SPAN(leaf, neph_leaf_size(curve, 0));

    const neph_naming naming = {.name = name};
    neph_version *version;
    NEPH_TRY(neph_session_deal(session, &draft, &naming, &d, &version, &t->error));
    const neph_result result = neph_session_name_keys(session, version, &naming, key, &t->error);
    neph_version_free(version);
    return result;
}

neph_result tour_publish(tour *t, neph_wire_record_t body)
{
    NEPH_SCOPED_SESSION(session);
    NEPH_TRY(tour_session(t, &session));
    return neph_session_publish_records(session, &body, 1, &t->error);
}

static neph_wire_record_t enrolment(const tour *t)
{
    const neph_self *client = t->w->parties->clients[0].self;
    neph_wire_record_t body = {.kind = NEPH_WIRE_RECORD_CLIENT,
                               .name = "shop",
                               .has_identity = true,
                               .identity = *neph_self_identity(client),
                               .allowed = true};
    neph_id_copy(body.client, neph_self_id(client));
    return body;
}

neph_result tour_enrol_owner(tour *t, const char *prefix)
{
    neph_wire_record_t body = enrolment(t);
    body.role = NEPH_WIRE_CLIENT_ROLE_OWNER;
    body.quota = 1;
    (void)snprintf(body.prefix, sizeof body.prefix, "%s", prefix);
    return tour_publish(t, body);
}

neph_result tour_grant(tour *t, const neph_key *key)
{
    neph_wire_record_t bodies[] = {enrolment(t), {.kind = NEPH_WIRE_RECORD_GRANT, .allowed = true}};
    neph_id_copy(bodies[1].client, bodies[0].client);
    neph_id_copy(bodies[1].key, key->id);
    NEPH_SCOPED_SESSION(session);
    NEPH_TRY(tour_session(t, &session));
    return neph_session_publish_records(session, bodies, NEPH_COUNT(bodies), &t->error);
}

neph_result tour_use(tour *t, const neph_key *key)
{
    static const uint32_t path[] = {7, 1};
    static const uint8_t digest[32] = {1};
    uint8_t out[NEPH_SIGNATURE_MAX];
    size_t size = sizeof out;
    NEPH_TRY(tour_open(&t->client, BRIDGE_CLIENT));
    if (key->use == NEPH_USE_AGREE)
        return result_of(
            neph_key_agree(t->client, key, key->public_key, key->public_key_size, out, &size));
    if (key->use == NEPH_USE_SIGN_ED25519)
        return result_of(neph_key_sign_ed25519(t->client, key, digest, sizeof digest, out));
    if (key->use == NEPH_USE_SIGN_BIP340)
        return result_of(neph_key_sign_bip340(t->client, key,
                                              &(neph_tweak){path, NEPH_COUNT(path), true, digest},
                                              digest, sizeof digest, out));
    const size_t depth = key->curve == NEPH_CURVE_SECP256K1 ? NEPH_COUNT(path) : 0;
    return result_of(neph_key_sign_derived(t->client, key, path, depth, digest, sizeof digest,
                                           NEPH_FORMAT_DER, out, &size));
}

neph_result tour_refresh(tour *t, const char *name)
{
    size_t count;
    NEPH_SCOPED_SESSION(session);
    NEPH_TRY(tour_session(t, &session));
    return neph_session_refresh(session, name, TOUR_STALL_MS, &count, &t->error);
}

neph_result tour_back_up(tour *t, neph_buffer *file)
{
    size_t count;
    NEPH_SCOPED_SESSION(session);
    NEPH_TRY(tour_session(t, &session));
    return neph_backup_create(file, &count, session, &t->error);
}

void tour_certificate(neph_buffer *der, const neph_key *key)
{
    static const uint8_t issuer_secret[32] = {1};
    char group[] = "P-256";
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, group, sizeof group - 1),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, (void *)key->public_key,
                                key->public_key_size),
        OSSL_PARAM_END};
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    EVP_PKEY *subject = NULL;
    EVP_PKEY *issuer = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, issuer_secret, 32);
    X509 *x509 = X509_new();
    X509_NAME *name = X509_NAME_new();
    uint8_t *bytes = NULL;
    const bool made =
        EVP_PKEY_fromdata_init(maker) > 0 &&
        EVP_PKEY_fromdata(maker, &subject, EVP_PKEY_PUBLIC_KEY, parameters) > 0 &&
        X509_set_pubkey(x509, subject) &&
        X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)key->name, -1, -1,
                                   0) &&
        X509_set_subject_name(x509, name) && ASN1_TIME_set(X509_getm_notBefore(x509), 0) &&
        ASN1_TIME_set(X509_getm_notAfter(x509), INT32_MAX) && X509_sign(x509, issuer, NULL);
    const int size = made ? i2d_X509(x509, &bytes) : 0;
    MUST(size > 0 ? neph_buffer_append(der, NEPH_SPAN(bytes, (size_t)size)) : NEPH_ERR_CRYPTO);
    OPENSSL_free(bytes);
    X509_NAME_free(name);
    X509_free(x509);
    EVP_PKEY_free(issuer);
    EVP_PKEY_free(subject);
    EVP_PKEY_CTX_free(maker);
}
