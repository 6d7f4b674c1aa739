// What the page keeps in the browser. Storage can be full or forbidden, and the page works without.

const VERSION = 1;

export function stored(storage, name) {
  const key = `queue-visibility/v${VERSION}/${name}`;
  return {
    get() {
      try {
        return JSON.parse(window[storage].getItem(key));
      } catch {
        return null;
      }
    },
    set(value) {
      try {
        window[storage].setItem(key, JSON.stringify(value));
      } catch {
        // It then lasts as long as the page.
      }
    },
  };
}
