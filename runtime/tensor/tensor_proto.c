// Reading ONNX's TensorProto from the wire, so that its data need not be copied.
#include "runtime/tensor/tensor_proto.h"

#include "runtime/tensor/tensor_file.h"

#include <inttypes.h>
#include <string.h>

enum {
  FIELD_DIMS = 1,
  FIELD_DATA_TYPE = 2,
  FIELD_FLOAT_DATA = 4,
  FIELD_INT32_DATA = 5,
  FIELD_INT64_DATA = 7,
  FIELD_RAW_DATA = 9,
  FIELD_DOUBLE_DATA = 10,
  FIELD_UINT64_DATA = 11,
  FIELD_EXTERNAL_DATA = 13,
  FIELD_DATA_LOCATION = 14,
  ENTRY_KEY = 1,
  ENTRY_VALUE = 2,
};

// Far more than a file can hold, and small enough that adding a size cannot overflow.
#define MOST_OFFSET ((uint64_t)1 << 48)

// By ONNX's number. A row that has a name is not an element type of irc.
static const struct {
  irc_dtype dtype;
  const char *foreign;
  int packed_bits;
} element_types[] = {
    {.foreign = "undefined"},
    {IRC_F32},
    {IRC_U8},
    {IRC_I8},
    {IRC_U16},
    {IRC_I16},
    {IRC_I32},
    {IRC_I64},
    {.foreign = "string"},
    {IRC_BOOL},
    {IRC_F16},
    {IRC_F64},
    {IRC_U32},
    {IRC_U64},
    {.foreign = "complex64"},
    {.foreign = "complex128"},
    {IRC_BF16},
    {.foreign = "float8e4m3fn"},
    {.foreign = "float8e4m3fnuz"},
    {.foreign = "float8e5m2"},
    {.foreign = "float8e5m2fnuz"},
    {IRC_U8, "uint4", 4},
    {IRC_I8, "int4", 4},
    {.foreign = "float4e2m1"},
    {.foreign = "float8e8m0"},
    {IRC_U8, "uint2", 2},
    {IRC_I8, "int2", 2},
    {.foreign = "float6e2m3"},
    {.foreign = "float6e3m2"},
};

bool irc_dtype_from_onnx(int64_t number, irc_dtype *dtype, irc_diag *diag) {
  if (number < 0 || number >= IRC_COUNT(element_types)) {
    return irc_fail(diag, IRC_BAD_INPUT, "element type %" PRId64 " is not supported", number);
  }
  if (element_types[number].foreign != NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "the element type %s is not supported",
                    element_types[number].foreign);
  }
  *dtype = element_types[number].dtype;
  return true;
}

static bool fail_damaged(irc_diag *diag) {
  return irc_fail(diag, IRC_BAD_INPUT, "this is not an ONNX tensor, or it is damaged");
}

static bool spells(irc_wire bytes, const char *word) {
  return bytes.size == strlen(word) && memcmp(bytes.data, word, bytes.size) == 0;
}

static bool read_dims(irc_wire list, irc_type *type, irc_diag *diag) {
  uint64_t extent = 0;
  while (irc_wire_number(&list, IRC_WIRE_VARINT, &extent)) {
    if (type->rank == IRC_MAX_RANK) {
      return irc_fail(diag, IRC_BAD_INPUT, "the tensor has more than %d axes", IRC_MAX_RANK);
    }
    type->dims[type->rank++] = (int64_t)extent;
  }
  return !list.damaged || fail_damaged(diag);
}

static bool read_size(irc_wire digits, const char *what, uint64_t *size, irc_diag *diag) {
  *size = 0;
  for (size_t i = 0; i < digits.size; i++) {
    if (digits.data[i] < '0' || digits.data[i] > '9' || *size > MOST_OFFSET) {
      return irc_fail(diag, IRC_BAD_INPUT, "the %s of its external data is not valid", what);
    }
    *size = *size * 10 + (uint64_t)(digits.data[i] - '0');
  }
  return true;
}

static bool read_external_entry(irc_wire entry, irc_tensor_proto *proto, irc_diag *diag) {
  irc_wire key = {0};
  irc_wire value = {0};
  irc_wire_field field;
  while (irc_wire_next(&entry, &field)) {
    if (field.number == ENTRY_KEY) {
      key = field.content;
    } else if (field.number == ENTRY_VALUE) {
      value = field.content;
    }
  }
  if (entry.damaged) {
    return fail_damaged(diag);
  }
  if (spells(key, "location")) {
    proto->location = value;
  }
  return (!spells(key, "offset") || read_size(value, "offset", &proto->offset, diag)) &&
         (!spells(key, "length") || read_size(value, "length", &proto->length, diag));
}

int irc_narrow_type_from_onnx(int64_t number, irc_dtype *dtype) {
  if (number < 0 || number >= IRC_COUNT(element_types) || element_types[number].packed_bits == 0) {
    return 0;
  }
  *dtype = element_types[number].dtype;
  return element_types[number].packed_bits;
}

static bool set_element_type(irc_tensor_proto *proto, uint64_t number, irc_diag *diag) {
  proto->packed_bits = irc_narrow_type_from_onnx((int64_t)number, &proto->type.dtype);
  return proto->packed_bits != 0 || irc_dtype_from_onnx((int64_t)number, &proto->type.dtype, diag);
}

bool irc_tensor_proto_parse(const void *bytes, size_t size, irc_tensor_proto *proto,
                            irc_diag *diag) {
  irc_wire wire = {bytes, size};
  *proto = (irc_tensor_proto){.message = wire};
  uint64_t element_type = 0;
  bool external = false;
  bool ok = true;
  irc_wire_field field;
  while (ok && irc_wire_next(&wire, &field)) {
    if (field.number == FIELD_DIMS) {
      ok = read_dims(field.content, &proto->type, diag);
    } else if (field.number == FIELD_DATA_TYPE) {
      element_type = field.kind == IRC_WIRE_VARINT ? field.value : 0;
    } else if (field.number == FIELD_RAW_DATA) {
      proto->raw = field.content;
    } else if (field.number == FIELD_EXTERNAL_DATA) {
      ok = read_external_entry(field.content, proto, diag);
    } else if (field.number == FIELD_DATA_LOCATION) {
      external = field.value != 0;
    }
  }
  if (!ok || wire.damaged || element_type == 0) {
    return fail_damaged(diag);
  }
  if (!external) {
    proto->location.size = 0;
  } else if (proto->location.size == 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "its data is external, but it names no file");
  }
  return set_element_type(proto, element_type, diag) && irc_type_check(&proto->type, diag);
}

size_t irc_tensor_proto_raw_size(const irc_tensor_proto *proto) {
  if (proto->packed_bits != 0) {
    return (size_t)irc_ceil_div(irc_type_count(&proto->type) * proto->packed_bits, 8);
  }
  return irc_type_bytes(&proto->type);
}

typedef struct {
  uint32_t number;
  irc_wire_kind kind;
} typed_list;

static typed_list list_for(irc_dtype dtype) {
  if (dtype == IRC_F32) {
    return (typed_list){FIELD_FLOAT_DATA, IRC_WIRE_FIXED32};
  }
  if (dtype == IRC_F64) {
    return (typed_list){FIELD_DOUBLE_DATA, IRC_WIRE_FIXED64};
  }
  if (dtype == IRC_U32 || dtype == IRC_U64) {
    return (typed_list){FIELD_UINT64_DATA, IRC_WIRE_VARINT};
  }
  return (typed_list){dtype == IRC_I64 ? FIELD_INT64_DATA : FIELD_INT32_DATA, IRC_WIRE_VARINT};
}

// Writes the typed list as raw data, unless `out` is NULL, and returns its size in bytes.
static size_t flatten_list(const irc_tensor_proto *proto, uint8_t *out) {
  typed_list list = list_for(proto->type.dtype);
  size_t width = (size_t)irc_dtype_size(proto->type.dtype);
  size_t size = 0;
  irc_wire wire = proto->message;
  irc_wire_field field;
  while (irc_wire_next(&wire, &field)) {
    uint64_t item = 0;
    while (field.number == list.number && irc_wire_number(&field.content, list.kind, &item)) {
      if (out != NULL) {
        memcpy(out + size, &item, width);
      }
      size += width;
    }
  }
  return size;
}

// Floats in one packed list are raw data already.
static irc_wire packed_floats(const irc_tensor_proto *proto, size_t size) {
  typed_list list = list_for(proto->type.dtype);
  irc_wire wire = proto->message;
  irc_wire_field field;
  while (list.kind != IRC_WIRE_VARINT && irc_wire_next(&wire, &field)) {
    if (field.number == list.number && field.content.size == size) {
      return field.content;
    }
  }
  return (irc_wire){0};
}

// Gives a byte to each narrow integer, and makes each bool 0 or 1.
static const void *unpack(const irc_tensor_proto *proto, const uint8_t *raw, irc_store *store,
                          irc_diag *diag) {
  size_t count = (size_t)irc_type_count(&proto->type);
  uint8_t *out = irc_store_allocate(store, count, diag);
  size_t bits = (size_t)proto->packed_bits;
  for (size_t i = 0; out != NULL && i < count; i++) {
    if (bits == 0) {
      out[i] = raw[i] != 0;
      continue;
    }
    int item = (raw[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
    int sign = proto->type.dtype == IRC_I8 ? 1 << (bits - 1) : 0;
    out[i] = (uint8_t)((item ^ sign) - sign);
  }
  return out;
}

bool irc_tensor_proto_decode(const irc_tensor_proto *proto, irc_store *store, irc_tensor *tensor,
                             irc_diag *diag) {
  size_t wanted = irc_tensor_proto_raw_size(proto);
  irc_wire raw = proto->raw.data != NULL ? proto->raw : packed_floats(proto, wanted);
  size_t found = raw.data != NULL ? raw.size : flatten_list(proto, NULL);
  if (found != wanted) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s takes %zu bytes, but the tensor holds %zu",
                    irc_type_name(&proto->type).text, wanted, found);
  }
  if (raw.data == NULL) {
    uint8_t *out = irc_store_allocate(store, wanted, diag);
    if (out == NULL) {
      return false;
    }
    flatten_list(proto, out);
    raw.data = out;
  }
  *tensor = (irc_tensor){proto->type, raw.data};
  if (proto->packed_bits != 0 || proto->type.dtype == IRC_BOOL) {
    tensor->data = unpack(proto, raw.data, store, diag);
  }
  return tensor->data != NULL;
}

bool irc_tensor_proto_read(const void *bytes, size_t size, irc_store *store, irc_tensor *tensor,
                           irc_diag *diag) {
  irc_tensor_proto proto;
  if (!irc_tensor_proto_parse(bytes, size, &proto, diag)) {
    return false;
  }
  if (proto.location.size != 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "the tensor's data is in another file");
  }
  return irc_tensor_proto_decode(&proto, store, tensor, diag);
}
