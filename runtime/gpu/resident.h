// Things that stay on a device between calls: loaded code and constants.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "runtime/gpu/device.h"

namespace stride0::runtime {

/// A list that only grows, so that lookups need no lock. Zero-initialise it.
class ResidentList {
 public:
  /// The value for this session's context, `key` and `serial`; `make` is called on first use.
  template <typename Make>
  void* find(DeviceSession& session, const void* key, int64_t serial, Make make) {
    const auto search = [&]() -> void* {
      for (const Entry* entry = head_.load(std::memory_order_acquire); entry; entry = entry->next)
        if (entry->key == key && entry->serial == serial && entry->context == session.context_id)
          return entry->value;
      return nullptr;
    };
    if (void* value = search()) return value;
    pthread_mutex_lock(&mutex_);
    void* value = search();
    if (value == nullptr && session.status == Done) {
      value = make();
      auto* entry =
          session.status == Done ? static_cast<Entry*>(std::malloc(sizeof(Entry))) : nullptr;
      if (entry != nullptr) {
        *entry = {head_.load(), session.context_id, key, serial, value};
        head_.store(entry, std::memory_order_release);
      }
    }
    pthread_mutex_unlock(&mutex_);
    return value;
  }

 private:
  struct Entry {
    const Entry* next;
    std::uint64_t context;
    const void* key;
    int64_t serial;
    void* value;
  };
  std::atomic<const Entry*> head_;
  pthread_mutex_t mutex_;
};

}  // namespace stride0::runtime
