// The header is C++, with C linkage.

#include <memory>

#include <musterlist.h>

int main() {
    musterlist_config config{};
    config.size = sizeof config;
    config.game = "my-game";
    config.options = MUSTERLIST_OPTION_ALL_PAGES | MUSTERLIST_OPTION_PLAIN_HTTP;
    musterlist_browser *opened;
    if (musterlist_browser_open(&config, &opened)) return 1;
    std::unique_ptr<musterlist_browser, void (*)(musterlist_browser *)> browser(opened, musterlist_browser_free);
    return musterlist_browser_poll(browser.get(), 0, nullptr);
}
