#pragma once

#include "device/cuda/pass_builder.h"

namespace hearth::cuda {

// Plans Combine, Linear and Experts. Products that do not depend on each other share a launch, and a Combine is
// computed by the products that read it, so both are held back until flush().
class ProductPlanner {
 public:
  explicit ProductPlanner(PassBuilder& builder) : builder_(builder) {}

  void add(const Combine& op);
  void add(const Linear& op);
  void add(const Experts& op);
  void flush();

 private:
  struct Input {
    Value value;
    const Norm* norm;

    bool operator==(const Input& other) const {
      return value.id == other.value.id && value.offset == other.value.offset && value.width == other.value.width &&
             (norm == other.norm || (!*norm && !*other.norm));
    }
  };
  struct Entry {
    Input input;
    RowArgs row;
    ProductArgs product;
  };

  void add_gated(Input input, const Affine& main, const Affine& up, Activation activation, Value partner, Value out,
                 Routing routing);
  void add_product(Input input, const Affine& main, const Affine* up, Activation activation, Value partner, Value out,
                   Routing routing);
  void add_slices(Input input, const Affine& main, const Affine* up, Activation activation, Value partner, Value out,
                  Routing routing);
  bool in_group(Value value) const;
  bool can_fuse(Value value) const;
  RowArgs combine_args();
  RowArgs input_args(Input input, Routing routing);
  void launch_group();
  void launch_wide();
  void launch_narrow();
  int lay_out_shared(NarrowProduct& work, int variant, int used, int budget) const;
  RouteArgs route_args();
  GroupArgs group_args();
  void group_by_expert();

  PassBuilder& builder_;
  std::vector<Entry> group_;
  std::vector<Value> written_;  // by the group
  const Combine* combine_ = nullptr;
  bool combine_claimed_ = false;  // by the group
  bool slicing_ = false;
  const Experts* experts_ = nullptr;
  int choices_ = 0, pairs_ = 0, batches_ = 0;  // the buffers of GroupArgs
};

}  // namespace hearth::cuda
