package azurefake

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
)

// pageSize is small, so that every list takes several pages.
const pageSize = 2

type reply struct {
	status int
	header http.Header
	body   []byte
}

type errorDetail struct {
	Code    string        `json:"code"`
	Message string        `json:"message"`
	Details []errorDetail `json:"details,omitempty"`
}

func (e *errorDetail) Error() string { return e.Code + ": " + e.Message }

func encode[T any](v T) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

func jsonReply[T any](status int, body T) reply {
	return reply{status: status, header: http.Header{"Content-Type": {"application/json"}}, body: encode(body)}
}

func ok[T any](body T) reply { return jsonReply(http.StatusOK, body) }

// refusal is an error in Resource Manager's form.
func refusal(status int, code, format string, args ...any) reply {
	return jsonReply(status, map[string]errorDetail{"error": {Code: code, Message: fmt.Sprintf(format, args...)}})
}

// aksRefusal is an error in the form of AKS, which has no envelope.
func aksRefusal(status int, code, format string, args ...any) reply {
	return jsonReply(status, errorDetail{Code: code, Message: fmt.Sprintf(format, args...)})
}

func (r reply) write(w http.ResponseWriter) {
	for name, values := range r.header {
		w.Header()[name] = values
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // A client may have been killed.
}

func page[T any](r request, items []T) reply {
	query := r.URL.Query()
	from, _ := strconv.Atoi(query.Get("$skipToken"))
	from = min(max(from, 0), len(items))
	to := min(from+pageSize, len(items))
	body := struct {
		Value    []T    `json:"value"`
		NextLink string `json:"nextLink,omitempty"`
	}{Value: append([]T{}, items[from:to]...)}
	if to < len(items) {
		query.Set("$skipToken", strconv.Itoa(to))
		body.NextLink = "https://" + r.Host + r.URL.Path + "?" + query.Encode()
	}
	return ok(body)
}
