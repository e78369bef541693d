package controllers

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/elbowroom/elbowroom/internal/install"
)

func TestOnlyTheSecretPathReachesTheEvictionWebhook(t *testing.T) {
	for _, test := range []struct {
		secret, path string
		want         int
	}{{"abc", "abc", http.StatusOK}, {"abc", "abd", http.StatusNotFound}, {"abc", "", http.StatusNotFound}, {"", "", http.StatusNotFound}} {
		answer, reached := httptest.NewRecorder(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		onlyWith(func() string { return test.secret }, reached).ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, install.EvictionPath+test.path, nil))
		if answer.Code != test.want {
			t.Errorf("%+v: got %d", test, answer.Code)
		}
	}
}
