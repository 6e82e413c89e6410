package guest

import (
	"errors"
	"fmt"
	"log"
	"sync"
)

// trustStores keeps up to date the programs that ignore the system's bundle: Java and Chromium.
type trustStores struct {
	mu sync.Mutex
	// certs identifies the certificates that the stores should have. It is empty until start.
	certs string
	// seen has the Java stores that need no update, or cannot take one.
	seen map[string]fileVersion
}

var ownStores trustStores

// start updates the stores that an image may have, which the first command may need.
func (t *trustStores) start(certs string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.certs != certs {
		t.certs, t.seen = certs, map[string]fileVersion{}
	}
	return t.update(imageJavas())
}

// catchUp is called when the disk has changed, and updates the stores that have been installed since.
func (t *trustStores) catchUp() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.certs == "" {
		return
	}
	if err := t.update(append(imageJavas(), userJavas()...)); err != nil {
		log.Print(err)
	}
}

func (t *trustStores) update(javas []string) error {
	err := trustInChromium()
	for _, store := range javaStores(javas) {
		if t.seen[store] == versionOf(store) {
			continue
		}
		var failure error
		if t.seen[store], failure = updateJavaStore(store); failure != nil {
			err = errors.Join(err, fmt.Errorf("add certificates to %s: %w", store, failure))
		}
	}
	return err
}
