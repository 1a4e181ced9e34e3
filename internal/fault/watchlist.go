package fault

import "bytes"

// From client-go v0.35, an informer gets its first list as a watch's first events. A fault there
// would be one of start-up: a lag delays the first sync, and a 410 is retried with no back-off.

func (x *exchange) streamsList() bool {
	return x.http.URL.Query().Get("sendInitialEvents") == "true"
}

func isBookmark(event []byte) bool {
	return bytes.Contains(event[:min(len(event), 32)], []byte("BOOKMARK"))
}

func endsList(event []byte) bool {
	return isBookmark(event) && bytes.Contains(event, []byte("k8s.io/initial-events-end"))
}

func (w *watch) isSyncing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.syncing
}

// afterSync calls do once the reader has the whole list, or the watch has ended.
func (w *watch) afterSync(do func()) {
	w.mu.Lock()
	syncing := w.syncing
	if syncing {
		w.deferred = append(w.deferred, do)
	}
	w.mu.Unlock()
	if !syncing {
		do()
	}
}

func (w *watch) endSync() {
	w.mu.Lock()
	deferred := w.deferred
	w.syncing, w.deferred = false, nil
	w.mu.Unlock()
	for _, do := range deferred {
		do()
	}
}
