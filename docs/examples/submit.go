// go run submit.go order-77
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"
)

func main() {
	url := cmp.Or(os.Getenv("SIDECAR_URL"), "http://127.0.0.1:7863") + "/submits"
	client := http.Client{Timeout: time.Minute}
	body, _ := json.Marshal(map[string]any{
		"key":  os.Args[1],
		"path": "/v1/video-1.0/generate",
		"body": map[string]any{"prompt": "A kite over a beach"},
	})

	// Repeat the same call while no answer comes, or the answer has a Retry-After.
	for range 10 {
		var answer []byte
		response, err := client.Post(url, "application/json", bytes.NewReader(body))
		if err == nil {
			answer, err = io.ReadAll(response.Body)
			response.Body.Close()
		}
		seconds := 1
		if err == nil {
			if response.StatusCode == http.StatusOK {
				fmt.Println(string(answer))
				return
			}
			if seconds, err = strconv.Atoi(response.Header.Get("Retry-After")); err != nil {
				log.Fatal(string(answer))
			}
		}
		time.Sleep(time.Duration(seconds) * time.Second)
	}
	log.Fatal("No outcome yet. Run this again with the same key.")
}
