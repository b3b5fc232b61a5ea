#include "core/report/page.h"

#include "core/report/report_style.h"

namespace qat {
namespace {

constexpr std::string_view kOpening = "<!doctype html>\n<!-- Written by qat-train. -->\n";

}  // namespace

std::string whole_page(std::string_view title, const Html& body) {
  const Html page(R"(<html lang="en"><meta charset="utf-8">)"
                  R"(<meta name="viewport" content="width=device-width, initial-scale=1">)"
                  R"(<meta http-equiv="Content-Security-Policy" )"
                  R"(content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">)"
                  "<title>{0}: qat-train report</title><style>{1}</style>\n<h1>{0}</h1>{2}",
                  title, kReportStyle, body);
  return fmt::format("{}{}\n", kOpening, page.markup());
}

bool is_report_page(std::string_view bytes) { return bytes.starts_with(kOpening); }

Html table(const char* id, const std::vector<std::string>& headings, int text_columns,
           const Html& rows) {
  Html head;
  for (const std::string& heading : headings) {
    head += text_columns-- > 0 ? Html(R"(<th class="text">{})", heading) : Html("<th>{}", heading);
  }
  return Html(R"(<div class="scroll"><table id="{}"><thead><tr>{}<tbody>{}</table></div>)", id,
              head, rows);
}

}  // namespace qat
