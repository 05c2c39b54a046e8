id: storefront
title: Fern & Kettle
color: "#0b6e4f"
profile_picture: logo.svg
