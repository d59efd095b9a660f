#pragma once

#include <functional>
#include <span>
#include <string>

// Measurements of this machine, which stay in the user's cache folder.
namespace hearth {

// Fills `figures` from the file `name` if that was written under the same heading, which says what was measured.
// Otherwise `measure` fills them, and they take the file's place.
void measure_once(const std::string& name, const std::string& heading, std::span<std::byte> figures,
                  const std::function<void()>& measure);

// The first time that was ever taken between these devices, so that every start decides alike.
double first_link_seconds(const std::string& devices, double seconds_now);

void forget_measurements();

}  // namespace hearth
