using System.Net.Http.Json;
using System.Text.Json.Nodes;

using var client = new HttpClient();
client.DefaultRequestHeaders.Add("Idempotency-Key", args[1]);
try
{
    // This sends the body in chunks, with no Content-Length.
    var response = await client.PostAsJsonAsync(args[0], JsonNode.Parse(args[2]));
    Console.Write(await response.Content.ReadAsStringAsync());
    return 0;
}
catch (HttpRequestException error)
{
    Console.Error.WriteLine(error);
    return 1;
}
