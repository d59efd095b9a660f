#pragma once

#include "server/errors.h"
#include "server/router/fleet.h"
#include "server/router/model_card.h"
#include "store/catalogue.h"

namespace hearth {

// A model of the catalogue, or of a preset, with what the command line and the presets say of it.
struct RoutedModel : CatalogueEntry {
  std::vector<std::string> aliases, tags;
  std::vector<std::string> arguments;  // of its process
  std::string hub_token;
  bool names_own_source = false;  // among those arguments
  bool embeddings = false;        // likewise
  int context = 0;                // if they set one: that, or for -c 0 the most there is
  int default_context = 0;        // otherwise, for a request without num_ctx; 0: whatever fits
  int fit_context = 0;            // the least that fitting likes to give
  Seconds keep_alive = kForever;
  bool loads_on_startup = false;

  std::string launch_id() const;
};

// The models that a server offers. Any thread may call it.
class ModelList {
 public:
  using Models = std::vector<RoutedModel>;

  // With `is_single` there is one model, which every name means.
  ModelList(std::function<Models()> scan, bool is_single);

  bool is_single() const { return is_single_; }
  std::shared_ptr<const Models> known();
  // Looks at the disk again.
  std::shared_ptr<const Models> all();
  // Does that only for a name that is new, or whose files have changed. Null if there is none.
  std::shared_ptr<const RoutedModel> find(std::string_view name, int least_fit = 1);
  // Fails as the protocol's clients expect: with a 404 for Ollama's, and otherwise a 400.
  std::shared_ptr<const RoutedModel> get(std::string_view name, Protocol protocol, int least_fit = 1);

  ModelCard card(const RoutedModel& model);
  // Not a download of something that Hearth cannot run, such as a speech model.
  bool is_listed(const RoutedModel& model);

 private:
  const std::function<Models()> scan_;
  const bool is_single_;
  std::mutex mutex_;
  std::shared_ptr<const Models> models_;
  std::mutex cards_mutex_;
  std::map<std::string, ModelCard> cards_;  // by id
};

}  // namespace hearth
