#pragma once

#include <functional>
#include <string>

#include "core/launch/messages.h"
#include "core/launch/topology.h"

namespace qat {

// How one rank makes known the end of the run.
class Ending {
 public:
  Ending(Topology topology, std::function<void(const std::string&)> on_failure);

  // Tells the supervisor, if there is one, that the exit to come is intended.
  void announce(const Done& done) const;
  // Hands the message to the supervisor, or prints it if this rank speaks for its host.
  void announce(const Failure& failure) const;
  // Announces it and ends the process, whatever its other threads are blocked in.
  [[noreturn]] void exit_with(const Failure& failure) const;

  // The failure to announce when rank 0 is lost. Its coordinator usually chooses the rank that
  // prints on each host, so here each rank works that out for itself.
  [[nodiscard]] Failure without_coordinator(int exit_code, std::string message) const;

 private:
  Topology topology_;
  std::function<void(const std::string&)> on_failure_;
};

// Prints "error: message" with one write, so that other processes cannot split the line.
void print_error(const std::string& message);

}  // namespace qat
