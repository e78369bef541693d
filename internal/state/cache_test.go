package state

import (
	"context"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestACachesFirstListIsPagedAndEachPageTrimmedBeforeTheNext(t *testing.T) {
	var pages []*corev1.PodList
	server := &toolscache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if options.Limit == 0 || options.ResourceVersion != "" {
			t.Errorf("the server would answer %+v in one piece", options)
		}
		if len(pages) > 0 && pages[len(pages)-1].Items[0].Spec.Containers[0].Command != nil {
			t.Error("the last page is still whole")
		}
		page := &corev1.PodList{Items: []corev1.Pod{{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "app", Command: []string{"serve"}}}}}}}
		if pages = append(pages, page); len(pages) < 3 {
			page.Continue = strconv.Itoa(len(pages))
		}
		return page, nil
	}}
	list, err := paged(server).ListWithContext(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil || meta.LenList(list) != 3 {
		t.Errorf("got %v, %v", list, err)
	}
}
