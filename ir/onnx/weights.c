// Constants from a model's tensors, which stay in the model's file or in the files beside it.
#include "ir/onnx/importer.h"
#include "runtime/base/file.h"

#include <inttypes.h>
#include <string.h>

static bool map_file(irc_onnx_importer *importer, const char *name, irc_wire *file) {
  int number = irc_table_find(&importer->file_numbers, name, strlen(name));
  if (number >= 0) {
    *file = importer->files.items[number];
    return true;
  }
  irc_module *module = importer->module;
  file->data = irc_file_map_beside(&module->store, module->path, name, &file->size, importer->diag);
  if (file->data == NULL) {
    return false;
  }
  irc_table_put(&importer->file_numbers, name, strlen(name), importer->files.count);
  IRC_PUSH(importer->files, *file);
  return true;
}

static bool find_external_data(irc_onnx_importer *importer, irc_tensor_proto *proto) {
  char *name = irc_arena_allocate(&importer->arena, proto->location.size + 1);
  memcpy(name, proto->location.data, proto->location.size);
  irc_wire file = {0};
  if (!map_file(importer, name, &file)) {
    return false;
  }
  size_t size = irc_tensor_proto_raw_size(proto);
  if (proto->length != 0 && proto->length < size) {
    return irc_fail(importer->diag, IRC_BAD_INPUT,
                    "%s takes %zu bytes, but its external data has a length of %" PRIu64,
                    irc_type_name(&proto->type).text, size, proto->length);
  }
  if (proto->offset > file.size || size > file.size - proto->offset) {
    if (!irc_file_reject_lookalike(file.data, file.size, importer->diag)) {
      irc_diag_prefix(importer->diag, "'%s': ", name);
    }
    return irc_fail(importer->diag, IRC_BAD_INPUT,
                    "'%s' is cut short: it has %zu bytes, and this tensor ends at %" PRIu64, name,
                    file.size, proto->offset + size);
  }
  proto->raw = (irc_wire){file.data + proto->offset, size};
  return true;
}

_Noreturn static void fail_unreadable(irc_onnx_importer *importer, const irc_proto_tensor *tensor) {
  if (tensor->name[0] != '\0') {
    irc_diag_prefix(importer->diag, "tensor '%.400s': ", tensor->name);
  }
  irc_onnx_fail(importer, "a tensor cannot be read");
}

irc_value irc_onnx_unpack(irc_builder *b, irc_value bytes, int bits, bool is_signed) {
  return irc_emit(b, IRC_OP_UNPACK, IRC_OPERANDS(bytes),
                  IRC_ATTRS(irc_int_attr("bits", bits), irc_int_attr("signed", is_signed)));
}

// The bytes of packed integers, in rows if each row has bytes of its own.
static irc_type type_of_bytes(const irc_tensor_proto *proto) {
  irc_type type = proto->type;
  int per_byte = 8 / proto->packed_bits;
  if (type.rank == 0 || type.dims[type.rank - 1] % per_byte != 0) {
    return (irc_type){IRC_U8, 1, {(int64_t)irc_tensor_proto_raw_size(proto)}};
  }
  type.dtype = IRC_U8;
  type.dims[type.rank - 1] /= per_byte;
  return type;
}

irc_onnx_value irc_onnx_import_tensor(irc_onnx_importer *importer, const irc_proto_tensor *tensor) {
  irc_tensor_proto proto;
  if (!irc_tensor_proto_parse(tensor->bytes.data, tensor->bytes.size, &proto, importer->diag) ||
      (proto.location.size != 0 && !find_external_data(importer, &proto))) {
    fail_unreadable(importer, tensor);
  }
  irc_type type = proto.type;
  int bits = proto.packed_bits;
  proto.type = bits != 0 ? type_of_bytes(&proto) : type;
  proto.packed_bits = 0;
  irc_tensor contents;
  if (!irc_tensor_proto_decode(&proto, &importer->module->store, &contents, importer->diag)) {
    fail_unreadable(importer, tensor);
  }
  irc_builder *b = &importer->draft;
  irc_value value = irc_const(b, &contents);
  if (bits != 0) {
    value = irc_onnx_unpack(b, value, bits, type.dtype == IRC_I8);
    value =
        contents.type.rank == 1 ? irc_slice_axis(b, value, 0, 0, irc_type_count(&type), 1) : value;
    value = irc_reshape(b, value, type.dims, type.rank);
  }
  irc_onnx_check(importer);
  return (irc_onnx_value){IRC_ONNX_TENSOR, value, bits};
}

irc_value irc_onnx_import_sparse(irc_onnx_importer *importer, const irc_proto_sparse *sparse) {
  if (sparse->dims.count > IRC_MAX_RANK) {
    irc_onnx_fail(importer, "a sparse tensor has more than %d axes", IRC_MAX_RANK);
  }
  irc_builder *b = &importer->draft;
  irc_value values = irc_onnx_import_tensor(importer, sparse->values).tensor;
  irc_value indices = irc_onnx_import_tensor(importer, sparse->indices).tensor;
  int rank = sparse->dims.count;
  irc_value zeros =
      irc_broadcast(b, irc_number(b, irc_type_of(b, values)->dtype, 0), sparse->dims.items, rank);
  irc_onnx_check(importer);
  if (irc_type_of(b, indices)->rank == 2) {
    int64_t strides[IRC_MAX_RANK];
    for (int axis = rank - 1; axis >= 0; axis--) {
      strides[axis] = axis == rank - 1 ? 1 : strides[axis + 1] * sparse->dims.items[axis + 1];
    }
    indices = irc_binary(b, IRC_OP_MUL, indices, irc_const_ints(b, strides, rank));
    indices = irc_reduce(b, IRC_OP_REDUCE_SUM, indices, IRC_INTS(1), false);
  }
  irc_value flat = irc_reshape(b, zeros, IRC_INTS(irc_type_count(irc_type_of(b, zeros))));
  flat = irc_emit(b, IRC_OP_SCATTER, IRC_OPERANDS(flat, indices, values), IRC_NO_ATTRS);
  irc_value dense = irc_reshape(b, flat, sparse->dims.items, rank);
  irc_onnx_check(importer);
  return dense;
}
